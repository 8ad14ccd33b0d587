"""Whether a process is still the one that was recorded. A pid alone is reused."""

from __future__ import annotations

import os
import sys

# A stamp reads "BOOT NAMESPACE START". On Linux it comes from /proc: psutil adds the boot time
# to START, so its answer shifts when the date is corrected, and it is slow to import.
if sys.platform == "linux":

    def _domain() -> str:
        with open("/proc/sys/kernel/random/boot_id", "rb") as boot:
            return f"{boot.read().decode().strip()} {os.stat('/proc/self/ns/pid').st_ino}"

    def _process(pid: int) -> tuple[int, str, bool] | None:
        try:
            with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
                fields = file.read().rpartition(b")")[2].decode().split()
        except (FileNotFoundError, ProcessLookupError):
            return None
        return None if fields[0] in "ZX" else (int(fields[1]), fields[19], fields[0] == "T")

else:
    from bus.system.processes_macos import process as _process

    def _domain() -> str:
        return "- -"  # Its start times are dates, and it has one namespace.


try:
    _DOMAIN = _domain()
except OSError:  # A sandbox without /proc.
    _DOMAIN = ""

GONE = f"{_DOMAIN} gone" if _DOMAIN else None
"""The stamp of a process that ended before it could be looked at. No running one matches it."""


def _look(pid: int) -> tuple[int, str, bool] | None:
    try:
        return _process(pid) if _DOMAIN else None
    except PermissionError:
        return None


def stamp(pid: int | None) -> str | None:
    """None if no such process can be seen from here."""
    found = _look(pid) if pid else None
    return f"{_DOMAIN} {found[1]}" if found else None


_LOCK = "lock "


def lock_stamp(path: str) -> str | None:
    """Stands in for `stamp` where a session has a lock but no process. None if it is not held."""
    return _LOCK + path if _is_locked(path) else None


def _is_locked(path: str) -> bool | None:
    import fcntl

    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:  # A sandbox may hide the whole folder.
        return False if os.path.isdir(os.path.dirname(path)) else None
    except OSError:
        return None
    return False


def is_running(pid: int | None, recorded: str | None) -> bool | None:
    """None when this process cannot know, as in a sandbox that hides pids."""
    if recorded and recorded.startswith(_LOCK):
        return _is_locked(recorded.removeprefix(_LOCK))
    if not pid or not recorded or not _DOMAIN:
        return None
    domain, _, start = recorded.rpartition(" ")
    if domain != _DOMAIN:
        same_boot = domain.partition(" ")[0] == _DOMAIN.partition(" ")[0]
        return None if same_boot else False
    try:
        found = _process(pid)
    except PermissionError:
        return None
    return found is not None and found[1] == start


def is_suspended(pid: int | None, recorded: str | None) -> bool:
    """Whether it is seen to be stopped, as by Ctrl-Z."""
    found = _look(pid) if pid else None
    return found is not None and found[2] and recorded == f"{_DOMAIN} {found[1]}"


def ancestors() -> list[int]:
    """This process's parent, its parent's parent, and so on, as far as they can be seen."""
    pids = [os.getppid()]
    while (found := _look(pids[-1])) and found[0] > 0:
        pids.append(found[0])
    return pids


def commands_above() -> list[tuple[int, list[str]]]:
    """Returns the ancestors' command lines. A sandbox may refuse psutil's `parents`."""
    return [(pid, words) for pid in ancestors() if (words := command(pid))]


def command(pid: int | None) -> list[str]:
    """Returns a process's command line, or nothing if it cannot be seen."""
    if not pid:
        return []
    if sys.platform == "linux":  # psutil is slow to import.
        try:
            with open(f"/proc/{pid}/cmdline", "rb") as file:
                return file.read().decode(errors="replace").split("\0")[:-1]
        except OSError:
            return []
    import psutil

    from bus.system.psutil_errors import UNREADABLE

    try:
        return psutil.Process(pid).cmdline()
    except UNREADABLE:
        return []


def calling(function: str, *arguments: str) -> list[str]:
    """The command that calls `module:name`. Isolated, so a project's `bus/` is never imported."""
    module, _, name = function.partition(":")
    call = f"import sys; from {module} import {name}; {name}(*sys.argv[1:])"
    return [sys.executable, "-I", "-c", call, *arguments]


def is_calling(command: list[str]) -> bool:
    """Whether `calling` made that command line."""
    return command[1:3] == ["-I", "-c"] and "".join(command[3:4]).startswith(
        "import sys; from bus."
    )


def detach(command: list[str], cwd: str | None = None) -> None:
    """Starts a process that outlives this one, and holds none of its pipes open."""
    import subprocess

    from bus.system import environment

    quiet = subprocess.DEVNULL
    subprocess.Popen(
        command,
        stdin=quiet,
        stdout=quiet,
        stderr=quiet,
        cwd=cwd,
        env=environment.for_program(),
        start_new_session=True,
    )
