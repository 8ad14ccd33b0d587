"""What the tests do differently on Linux and on macOS."""

import os
import socket
import sys

IS_LINUX = sys.platform == "linux"


def has_only_loopback():
    """Whether `scripts/offline` has confined this process. Only on Linux can that be seen."""
    if IS_LINUX:
        return [name for _, name in socket.if_nameindex()] == ["lo"]
    return os.environ.get("LOOPBACK_ONLY") == "1"
