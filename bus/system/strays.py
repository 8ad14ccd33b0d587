"""Ends the processes that a program has left running outside its process group."""

import os
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress

import psutil

from bus import text
from bus.system import processes
from bus.system.psutil_errors import UNREADABLE

_TIME_TO_GO = 2  # Seconds.


def below(pid: int) -> list[psutil.Process]:
    """Returns a process's descendants. Call it before that ends, which makes them orphans.

    It leaves out those that bus has detached, such as another child's supervisor, and theirs.
    """
    with suppress(*UNREADABLE):
        found = psutil.Process(pid).children(recursive=True)
        own = [each for each in found if _is_detached_by_bus(each)]
        spared = {*own, *(child for each in own for child in each.children(recursive=True))}
        return [each for each in found if each not in spared]
    return []


def _is_detached_by_bus(process: psutil.Process) -> bool:
    with suppress(*UNREADABLE):
        return os.getsid(process.pid) == process.pid and processes.is_calling(process.cmdline())
    return False


def end(marks: Mapping[str, str], known: Iterable[psutil.Process] = ()) -> list[str]:
    """Kills the `known` processes, and each that has inherited these variables.

    A program can clear its variables, and macOS hides those of its own shells. So their
    descendants go too, and all that share a process group with them. Returns those that live on.
    """
    everyone = [each for each in psutil.process_iter() if each.pid != os.getpid()]
    doomed = {*known, *(each for each in everyone if _has(each, marks))}
    doomed |= {child for each in doomed for child in below(each.pid)}
    groups = {_group(each) for each in doomed} - {None, os.getpgrp()}
    doomed |= {each for each in everyone if groups and _group(each) in groups}
    doomed = {each for each in doomed if each.pid != os.getpid()}
    for process in doomed:
        with suppress(*UNREADABLE):
            process.kill()
    give_up = time.monotonic() + _TIME_TO_GO  # Until one has gone, it may hold a port.
    while (doomed := set(filter(_is_alive, doomed))) and time.monotonic() < give_up:
        time.sleep(0.01)
    return sorted(map(_in_words, doomed))


def orphans_in(folder: str, since: float) -> list[str]:
    """Names the processes with no terminal that work in the folder, and have started since then."""
    found = []
    for process in psutil.process_iter():
        with suppress(*UNREADABLE):
            is_new = process.create_time() >= since and process.pid != os.getpid()
            is_there = is_new and f"{process.cwd()}/".startswith(f"{folder}/")
            if is_there and not process.terminal() and _is_alive(process):
                found.append(_in_words(process))
    return found


def _has(process: psutil.Process, marks: Mapping[str, str]) -> bool:
    with suppress(*UNREADABLE):
        return marks.items() <= process.environ().items()
    return False


def _group(process: psutil.Process) -> int | None:
    with suppress(*UNREADABLE):
        return os.getpgid(process.pid) if process.is_running() else None
    return None


def _is_alive(process: psutil.Process) -> bool:
    with suppress(*UNREADABLE):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _in_words(process: psutil.Process) -> str:
    with suppress(*UNREADABLE):
        return f"{process.pid} ({text.line(process.name(), 40)})"
    return str(process.pid)
