"""The machine and its programs. Nothing here knows of messages or agents."""
