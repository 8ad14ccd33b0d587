"""Lets an agent's command return while its pool goes on. The pool's end then comes as mail."""

import os
import sys
from collections.abc import Callable


def split() -> Callable[[], None]:
    """Goes on in a process of its own session. Call it while no database is open.

    The caller's process waits, and exits as this one does, or with 0 once the returned function
    has been called. After that, output goes nowhere.
    """
    sys.stdout.flush()
    heard, told = os.pipe()
    if child := os.fork():
        os.close(told)
        os._exit(0 if os.read(heard, 1) else os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    os.close(heard)
    os.setsid()

    def let_go() -> None:
        nowhere = os.open(os.devnull, os.O_RDWR)
        for stream in (0, 1, 2):
            os.dup2(nowhere, stream)
        os.write(told, b"!")

    return let_go
