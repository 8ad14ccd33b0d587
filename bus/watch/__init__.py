"""Outside events as mail: `streams` of lines, and declared `monitors`. See docs/watch.md.

Hooks import `launch` through this package, so it imports nothing itself.
"""
