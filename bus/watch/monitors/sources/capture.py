"""Runs a command to its end for a source, in bounded time and memory."""

import os
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from bus.system.groups import keeping_the_end
from bus.watch import subprocesses
from bus.watch.monitors.sources.base import LARGEST_REPLY, StoppedError

_KEPT_OF_STDERR = 1 << 16


class Captured(NamedTuple):
    status: int
    output: str
    errors: str
    is_cut: bool
    """It printed too much, and was ended for that."""


def run(
    command: list[str], cwd: str, env: Mapping[str, str], seconds: float, stopped: threading.Event
) -> Captured:
    """Runs the command. Raises TimeoutError if it takes longer than `seconds`."""
    output, errors = bytearray(), bytearray()

    def take_output(piece: bytes) -> None:
        output.extend(piece)
        if len(output) > LARGEST_REPLY:
            raise OverflowError

    def look() -> None:
        if stopped.is_set():
            raise StoppedError

    group = subprocesses.start(command, cwd, {**os.environ, **env})
    takers = take_output, keeping_the_end(errors, _KEPT_OF_STDERR)
    with suppress(OverflowError):
        if group.follow(takers, seconds, look, subprocesses.GRACE) is None:
            raise TimeoutError
    stdout, stderr = (
        raw.decode(subprocesses.encoding_of(raw), "replace") for raw in (output, errors)
    )
    return Captured(group.process.returncode, stdout, stderr, is_cut=len(output) > LARGEST_REPLY)
