"""Runs a check or a `setup`: a shell command with a time limit, of whose output the end is kept."""

import os
import re
import subprocess
import threading
import time
from dataclasses import dataclass
from typing import IO, Protocol

from bus import text
from bus.system.groups import Group
from bus.workers.orders import Orders
from bus.workers.terms import Terms

_KEPT = 4000
_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


@dataclass
class Result:
    passed: bool
    output: str


class Watch(Protocol):
    """The part of `Attempt` that a running command needs."""

    orders: Orders
    terms: Terms
    locks: list[int]

    def pause(self, seconds: float) -> None: ...

    def wake_on_exit(self, process: "subprocess.Popen[bytes]") -> None: ...


def run(attempt: Watch, command: str, folder: str) -> Result:
    """Runs the command, and ends its whole process group. Raises if the try ends meanwhile."""
    limit, end = attempt.terms.check_timeout, bytearray()
    give_up = time.monotonic() + limit / 1000
    group = Group(
        ["/bin/sh", "-c", command],
        folder,
        attempt.orders.env | {"PWD": folder},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        locks=attempt.locks,
    )
    reader = threading.Thread(target=_keep_the_end, args=(group.process.stdout, end), daemon=True)
    reader.start()
    attempt.wake_on_exit(group.process)
    try:
        while (status := group.process.poll()) is None and time.monotonic() < give_up:
            attempt.pause(give_up - time.monotonic())
    finally:
        group.end()
    reader.join(1)  # A daemon that has left the group may hold the pipe open.
    output = _COLOURS.sub("", end.decode(errors="replace")).strip("\r\n")
    if status is None:
        output += f"\n(It timed out after {text.span(limit)}.)"
    elif status:
        output += f"\n(It exited with status {status}.)"
    return Result(status == 0, output.lstrip("\n"))


def _keep_the_end(pipe: IO[bytes], end: bytearray) -> None:
    with pipe:
        while piece := os.read(pipe.fileno(), 1 << 16):
            end[:] = (end + piece)[-_KEPT:]
