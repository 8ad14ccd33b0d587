"""The program that puts itself under a `sandbox.Policy` on Linux, and then becomes a command.

Landlock can only allow. So to hide a path, it allows the siblings of that path and of each folder
above it. Folders can always be listed.
"""

import json
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress

from landlock import FSAccess, LandlockError, Ruleset, landlock_abi_version

_RENAMES, _SOCKETS = 2, 9  # The versions of Landlock that came with Linux 5.19 and 7.1.


def connecting() -> FSAccess:
    """Returns the right to reach a socket by its path, or none if the kernel cannot withhold it."""
    return FSAccess(1 << 16 if landlock_abi_version() >= _SOCKETS else 0)


def main(policy: str, *command: str) -> None:
    with open("/proc/self/environ", "rb") as file:  # As it was before Python changed its locale.
        env = dict(entry.partition(b"=")[::2] for entry in file.read().split(b"\0") if entry)
    try:
        _restrict(**json.loads(policy))
    except LandlockError as error:
        sys.exit(getattr(error, "reason", None) or str(error))
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execve(command[0], command, env)


def _restrict(writable: list[str], hidden: list[str], shown: list[str], sockets: list[str]) -> None:
    if landlock_abi_version() < _RENAMES:
        raise LandlockError("before Linux 5.19, Landlock lets no file move to another folder")
    using = FSAccess.all() & ~(FSAccess.EXECUTE | FSAccess.READ_DIR | FSAccess.IOCTL_DEV)
    rules = Ruleset(using | connecting())

    def allow(path: str, rights: FSAccess) -> None:
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            of_a_file = FSAccess.all_file() | connecting()
            rules.allow(path, rules=rights if os.path.isdir(path) else rights & of_a_file)

    for path in [*_all_but(hidden), *shown]:
        allow(path, FSAccess.READ_FILE)
    for path in writable:
        allow(path, using)
    if connecting():
        for path in _all_but(hidden + sockets):
            allow(path, connecting())
        for top in shown + writable:
            for path in _all_but(sockets, top):
                allow(path, connecting())
    rules.apply()


def _all_but(left_out: list[str], top: str = "/") -> Iterator[str]:
    """Yields the fewest paths that cover `top` without any that is left out.

    It skips links, since Landlock would follow them, and their targets are covered anyway.
    """
    start = os.path.join(top, "")
    if any(start.startswith(os.path.join(path, "")) for path in left_out):
        return
    below = [path for path in left_out if path.startswith(start)]
    if not below:
        yield top
        return
    on_the_way = {start + path[len(start) :].partition("/")[0] for path in below}
    for path in on_the_way:
        yield from _all_but(below, path)
    with suppress(OSError), os.scandir(top) as entries:
        yield from (e.path for e in entries if e.path not in on_the_way and not e.is_symlink())
