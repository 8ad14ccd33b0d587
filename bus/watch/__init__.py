"""Turns outside events into mail: `streams` of lines, and watch `monitors`. See docs/watch.md.

Hooks import `autostart` through this package, so it imports nothing itself.
"""
