"""Lets a long-running process notice that bus was upgraded, and start again on the new code.

An idle process pays one `stat` each time that it wakes. What is run comes only from the process's
own command line and its installation, never from the state folder.
"""

from __future__ import annotations

import os
import sys
import time

from bus import assets
from bus.fast import json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

_HANDOVER = "BUS_HANDOVER"

_BROKEN = (
    "bus was changed, but the new code does not load, so the old code runs on; install bus again, "
    "with the extras that it had"
)

# In seconds.
_QUIET = 1.0  # How long an installer must have left the files alone.
_LONGEST_PAUSE = 30.0
_SOON = 0.1

# It runs on the next release, so it relies on nothing of that but the module's name.
_TRIAL = """
import os, sys
os.dup2(os.open(os.devnull, os.O_WRONLY), 1), os.dup2(1, 2)
import csv, importlib.metadata, bus.cli
package = importlib.metadata.distribution("bus-for-agents")
files = [row[0] for row in csv.reader((package.read_text("RECORD") or "").splitlines())]
assert all(package.locate_file(file).exists() for file in files if not file.endswith(".pyc"))
assert bus.__file__.startswith((sys.argv[2], sys.prefix))
__import__(sys.argv[1])
"""


def _facts() -> os.stat_result | None:
    try:
        return os.stat(__file__)
    except OSError:
        return None


def _stamp() -> tuple[int, int] | None:
    """Tells one installation from the next.

    A copy can have the inode and the mtime of the file that it replaced, so it goes by ctime. But
    uv links files from its cache, and then each new link changes that.
    """
    if (facts := _facts()) is None:
        return None
    return facts.st_ino, facts.st_mtime_ns if _IS_LINKED else facts.st_ctime_ns


_IS_LINKED = getattr(_facts(), "st_nlink", 1) > 1
_LOADED = _stamp()


def has_begun() -> bool:
    """Whether the installed files are no longer the ones that this process loaded."""
    return _stamp() != _LOADED


def is_bus_away() -> bool:
    """Whether an installer has removed bus, and not yet put it back."""
    return _stamp() is None


class Upgrade:
    """Watches for an upgrade, on behalf of a process whose work is in `module`."""

    def __init__(self, module: str, complain: Callable[[str], None]) -> None:
        """`complain` is called once, if the new code still does not load after half a minute."""
        self._module, self._complain, self._seen = module, complain, _LOADED
        self._trial: int | None = None
        self._pause, self._try_at = _QUIET, 0.0
        self._is_whole = self._was_told = self._has_complained = False

    def is_complete(self) -> bool:
        """Whether new code is installed, has all its files, and loads. It never waits."""
        if (stamp := _stamp()) != self._seen:
            if self._trial and self._verdict() is None:
                return False  # That trial is of files that have gone.
            self._seen, self._is_whole = stamp, False
            self._pause, self._try_at = _QUIET, time.monotonic() + _QUIET
        if self._trial:
            verdict = self._verdict()
            self._is_whole = bool(verdict)
            if verdict is False and self._pause == _LONGEST_PAUSE and not self._has_complained:
                self._has_complained = True
                self._complain(_BROKEN)
        elif stamp != _LOADED and not self._is_whole and time.monotonic() >= self._try_at:
            self._start_trial()
        return self._is_whole

    def is_news(self) -> bool:
        """As `is_complete`, but true only once, for a process that cannot start again."""
        if self._was_told:
            return False
        self._was_told = self.is_complete()
        return self._was_told

    def is_under_way(self) -> bool:
        """Whether bus is being replaced, so that a new process of it might not start."""
        return not self.is_complete() and self._seen != _LOADED

    def shorten(self, seconds: float) -> float:
        """Returns how long to sleep: `seconds`, or less if an upgrade is due for another look."""
        if self._seen == _LOADED or self._is_whole:
            return seconds
        return min(seconds, _SOON if self._trial else max(_SOON, self._try_at - time.monotonic()))

    def _start_trial(self) -> None:
        """Tries the new code in another process. A new Python may have it in another folder."""
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        self._try_at = time.monotonic() + self._pause
        isolation = "-I" if sys.flags.isolated else "-P"
        command = [sys.executable, isolation, "-c", _TRIAL, self._module, assets.PACKAGE]
        try:
            self._trial = os.posix_spawn(sys.executable, command, os.environ)
        except OSError:
            pass  # Python is being replaced too.

    def _verdict(self) -> bool | None:
        """Returns whether the trial passed, or None while it runs."""
        assert self._trial
        pid, status = os.waitpid(self._trial, os.WNOHANG)
        if not pid:
            return None
        self._trial = None
        return status == 0


def restart(**state: object) -> NoReturn:
    """Runs this process's command again, under the same pid. `handed_over` then gives `state`.

    That goes by pipe, since it may hold a secret, and other programs can read an environment.
    """
    reading, writing = os.pipe()
    os.write(writing, json.dumps(state).encode())
    os.set_inheritable(reading, True)
    env = os.environ | {_HANDOVER: f"{os.getpid()} {reading}"}
    os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], env)


def handed_over() -> dict[str, Any]:
    """Returns, once, what this process gave to `restart`. It is empty after an ordinary start."""
    pid, _, descriptor = os.environ.pop(_HANDOVER, "").partition(" ")
    if pid != str(os.getpid()):
        return {}
    with open(int(descriptor), encoding="utf-8") as pipe:
        return dict(json.loads(pipe.read()))
