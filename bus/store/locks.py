"""File locks, and what keeps SQLite's own locks right across copies and forks.

SQLite marks a database as in use with POSIX locks. A process loses those when it closes any
descriptor of the file, as a copy or a second SQLite library does, and a forked child never has
them. The next process to leave then takes itself for the last, and deletes the log. So bus holds
the same two locks again as open-file-description locks, which survive both.
"""

from __future__ import annotations

import fcntl
import os
import struct
import sys
import time
from _thread import RLock, get_ident

from bus.errors import StoreError

# Where SQLite locks, as start and length: https://sqlite.org/walformat.html
_DATABASE_IN_USE = (0x4000_0002, 510)
_INDEX_IN_USE = (128, 1)

OPENING = RLock()
"""Held by a thread that opens or closes a connection."""

TIMEOUT = 60  # Seconds.

_FORKING = RLock()
_by_thread: dict[int, RLock] = {}
_by_inode: dict[tuple[int, int], InUse] = {}


def pause(attempts: int) -> None:
    """Sleeps before another try for a lock. SQLite's own 100 ms lets busier writers starve one."""
    time.sleep(min(attempts + 1, 16) * os.urandom(1)[0] / 256 / 2000)


def lock_file(path: str, timeout: float) -> int:
    """Returns a locked descriptor. Importing filelock would triple the time of a hook."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)
    give_up, attempts = time.monotonic() + timeout, 0
    try:
        while True:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return descriptor
            except BlockingIOError:
                if time.monotonic() >= give_up:
                    raise TimeoutError("it stayed locked") from None
            pause(attempts)
            attempts += 1
    except BaseException:
        os.close(descriptor)
        raise


def unlock_file(descriptor: int) -> None:
    fcntl.flock(descriptor, fcntl.LOCK_UN)  # A fork may have a copy of the descriptor.
    os.close(descriptor)


def against_forks() -> RLock:
    """Returns the lock that this thread holds during a query or transaction. A fork waits for it.

    Otherwise the child would inherit SQLite's note of a lock that nobody there will release.
    """
    if (thread := get_ident()) not in _by_thread:
        with _FORKING:
            _by_thread[thread] = RLock()
    return _by_thread[thread]


def _set_lock(descriptor: int, kind: int, start: int, length: int) -> None:
    if sys.platform == "linux":
        request = struct.pack("hhqqi4x", kind, os.SEEK_SET, start, length, 0)
        fcntl.fcntl(descriptor, fcntl.F_OFD_SETLKW, request)
    else:  # F_OFD_SETLKW and struct flock of macOS. Not every Python there has the constant.
        fcntl.fcntl(descriptor, 91, struct.pack("qqihh", start, length, 0, kind, os.SEEK_SET))


def inode(file: str | int) -> tuple[int, int] | None:
    """Returns the device and inode of a path or descriptor, or None if there is no such file."""
    try:
        facts = os.fstat(file) if isinstance(file, int) else os.lstat(file)
    except FileNotFoundError:
        return None
    return facts.st_dev, facts.st_ino


class InUse:
    """The locks on one database, shared by all of this process's connections to it.

    They are shared because to close a descriptor would cost the other connections their locks.
    """

    def __init__(self, path: str, database: tuple[int, int]) -> None:
        self._path, self._database = path, database
        self._users, self._is_inherited = 0, False
        self._files: list[int] = []
        try:
            for suffix in ("", "-shm", "-wal"):
                self._files.append(os.open(path + suffix, os.O_RDONLY | os.O_NOFOLLOW))
            self.lock()
        except OSError:
            self._close_files()
            raise
        self._index, self._log = map(inode, self._files[1:])

    @classmethod
    def join(cls, path: str, database: tuple[int, int]) -> InUse:
        """Counts one more connection, which has read the database. Call under `OPENING`."""
        locks = _by_inode.get(database) or cls(path, database)
        if locks._users and not locks.is_current():
            raise StoreError(
                f"{path}-wal or -shm was removed while this program had it open; start it again"
            )
        _by_inode[database] = locks
        locks._users += 1
        return locks

    def is_current(self) -> bool:
        """Whether the path still names this database, with its content, its log and its index."""
        try:
            facts = os.lstat(self._path)
        except FileNotFoundError:
            return False
        return (
            (facts.st_dev, facts.st_ino) == self._database
            and facts.st_size > 0
            and inode(self._path + "-shm") == self._index
            and self._has_its_log()
        )

    def _has_its_log(self) -> bool:
        """Whether the log that is open is still at its path. Where it can, it asks /proc.

        After a `stat` of the log, Linux 6.13 and later give its next write an exact time, and the
        commit's sync then takes a third longer.
        """
        path = self._path + "-wal"
        try:
            if os.readlink(f"/proc/self/fd/{self._files[2]}") == path:
                return True
        except OSError:
            pass
        return inode(path) == self._log

    def lock(self) -> None:
        _set_lock(self._files[0], fcntl.F_RDLCK, *_DATABASE_IN_USE)
        _set_lock(self._files[1], fcntl.F_RDLCK, *_INDEX_IN_USE)

    def unlock_if_alone(self) -> bool:
        """Lets SQLite take the whole file, unless another connection or a fork needs the locks."""
        if self._users > 1 or self._is_inherited:
            return False
        ranges = (_DATABASE_IN_USE, _INDEX_IN_USE)
        for descriptor, (start, length) in zip(self._files, ranges, strict=False):
            fcntl.lockf(descriptor, fcntl.LOCK_SH, length, start)  # SQLite's own may be lost.
            _set_lock(descriptor, fcntl.F_UNLCK, start, length)
        return True

    def leave(self) -> None:
        """Counts one connection fewer, once it is closed. Call under `OPENING`."""
        self._users -= 1
        if not self._users:
            del _by_inode[self._database]
            self._close_files()

    def _close_files(self) -> None:
        for descriptor in self._files:
            os.close(descriptor)


def _before_fork() -> None:
    _FORKING.acquire()
    for lock in (*_by_thread.values(), OPENING):
        lock.acquire()
    for locks in _by_inode.values():
        locks._is_inherited = True


def _after_fork_in_parent() -> None:
    for lock in (*_by_thread.values(), OPENING, _FORKING):
        lock.release()


def _after_fork_in_child() -> None:
    _by_thread.clear()
    for lock in (OPENING, _FORKING):
        lock._at_fork_reinit()  # type: ignore[attr-defined]


os.register_at_fork(
    before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child
)
