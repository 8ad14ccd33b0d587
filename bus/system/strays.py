"""Ends the processes that a program has left running outside its process group."""

import os
from collections.abc import Mapping
from contextlib import suppress

import psutil


def end(marks: Mapping[str, str]) -> None:
    """Kills each process that has inherited these variables, apart from this one's own group."""
    killed = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            is_marked = marks.items() <= process.environ().items()
            if is_marked and os.getpgid(process.pid) != os.getpgrp():
                process.kill()
                killed.append(process)
    # Until one has gone it may hold a port. A zombie holds none, but may never be reaped.
    for process in killed:
        with suppress(psutil.Error):
            for _ in range(100):
                if process.status() == psutil.STATUS_ZOMBIE:
                    break
                with suppress(psutil.TimeoutExpired):
                    process.wait(0.02)
