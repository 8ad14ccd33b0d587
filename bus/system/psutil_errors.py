"""What psutil raises when it cannot read a process. It is slow to import, and so is this."""

import psutil

UNREADABLE = (psutil.Error, OSError, RuntimeError, SystemError)
"""On macOS, `net_connections` raises RuntimeError, and `cmdline` and `environ` SystemError."""
