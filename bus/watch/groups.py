"""Starts a command in a process group of its own, and ends that group."""

import os
import signal
import subprocess
import time
from collections.abc import Mapping

from bus import text
from bus.errors import BusError

_GRACE = 2.0


def start(
    command: list[str], cwd: str | None = None, env: Mapping[str, str] | None = None
) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            command,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
    except OSError as error:
        # The first word only: a whole command line given as one argument may hold a token.
        culprit = text.line(str(error.filename or command[0]).partition(" ")[0])
        raise BusError(
            f"cannot run {culprit}: {error.strerror}; check the name, and write a pipeline "
            "as sh -c '...'"
        ) from None


def end(process: subprocess.Popen[bytes]) -> None:
    """Asks every member to end, then kills what is left."""
    deadline = time.monotonic() + _GRACE
    is_left = _signal(process, signal.SIGTERM)
    while is_left and time.monotonic() < deadline:
        time.sleep(0.01)
        process.poll()
        is_left = _signal(process, 0)
    if is_left:
        _signal(process, signal.SIGKILL)
    process.wait()


def _signal(process: subprocess.Popen[bytes], number: int) -> bool:
    try:
        os.killpg(process.pid, number)
    except (ProcessLookupError, PermissionError):  # macOS gives the latter for zombies.
        return False
    return True


def how_it_ended(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"
