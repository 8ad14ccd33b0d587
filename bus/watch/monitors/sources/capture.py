"""Runs a command to its end for a source, in bounded time and memory."""

import os
import selectors
import subprocess
import threading
import time
from collections.abc import Mapping
from typing import NamedTuple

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
    with subprocesses.start(command, cwd, {**os.environ, **env}) as process:
        guard = subprocesses.Guard(process.pid)
        try:
            output, errors = _collect(process, time.monotonic() + seconds, stopped)
        finally:
            subprocesses.end(process)
            guard.dismiss()
    stdout, stderr = (
        raw.decode(subprocesses.encoding_of(raw), "replace") for raw in (output, errors)
    )
    return Captured(process.returncode, stdout, stderr, is_cut=len(output) > LARGEST_REPLY)


def _collect(
    process: subprocess.Popen[bytes], deadline: float, stopped: threading.Event
) -> tuple[bytearray, bytearray]:
    assert process.stdout and process.stderr
    output, errors = bytearray(), bytearray()
    with selectors.DefaultSelector() as pipes:
        pipes.register(process.stdout, selectors.EVENT_READ, output)
        pipes.register(process.stderr, selectors.EVENT_READ, errors)
        while True:
            has_exited = process.poll() is not None
            ready = pipes.select(0.1 if pipes.get_map() else 0.005)
            for pipe, _ in ready:
                pipe.data.extend(chunk := os.read(pipe.fd, 1 << 16))
                if not chunk:
                    pipes.unregister(pipe.fd)
            del errors[:-_KEPT_OF_STDERR]
            # A child that it left behind may hold the pipes.
            if (has_exited and not ready) or len(output) > LARGEST_REPLY:
                return output, errors
            if stopped.is_set():
                raise StoppedError
            if time.monotonic() > deadline:
                raise TimeoutError
