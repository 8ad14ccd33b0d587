"""Keeps ids from being used twice, even after a restore, and makes writers take turns.

The file `bus.db-ids` has the highest id that each table has given out, as `messages=12 agents=5`.
It lies outside the database so that a restore leaves it alone. A writer locks it for its whole
transaction, since another thread can make the process lose SQLite's own lock (see `locks`).
"""

from __future__ import annotations

import fcntl
import os

from bus.store import error_log

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    import apsw

_TABLES = ("agents", "messages", "streams")
_HIGHEST = "SELECT coalesce(group_concat(name || '=' || seq, ' '), '') FROM sqlite_sequence"
_RAISE = """
    UPDATE sqlite_sequence SET seq = :id WHERE name = :table;
    INSERT INTO sqlite_sequence SELECT :table, :id WHERE NOT changes()"""
_WIDTH = 128  # Always written whole, so that a full disk has room for it.


class WritersTurn:
    """The locked file. Raises TimeoutError once `wait`, given the attempts so far, gives up."""

    def __init__(self, database: str, wait: Callable[[int], bool]) -> None:
        self._database, self._recorded = database, ""
        flags = os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
        self._file = os.open(database + "-ids", flags, 0o600)
        try:
            attempts = 0
            while not self._try_lock():
                if not wait(attempts):
                    raise TimeoutError
                attempts += 1
        except BaseException:
            os.close(self._file)
            raise

    def _try_lock(self) -> bool:
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def skip_used_ids(self, connection: apsw.Connection) -> None:
        """Moves the database's counters past the ids that the file has. Call in a transaction."""
        self._recorded = os.pread(self._file, _WIDTH, 0).decode(errors="replace").rstrip()
        if (highest := connection.execute(_HIGHEST).get) == self._recorded:
            return
        known = _parse(highest)
        for table, last in _parse(self._recorded).items():
            if last > known.get(table, 0):
                connection.execute(_RAISE, {"table": table, "id": last})
                if table == "messages":
                    words = f"messages #{known.get(table, 0) + 1} to #{last} are gone"
                    error_log.write(self._database, f"the database was restored or lost: {words}")

    def record(self, connection: apsw.Connection) -> None:
        """Notes the highest ids. Call after the commit."""
        if (highest := connection.execute(_HIGHEST).get) != self._recorded:
            try:
                os.pwrite(self._file, highest.ljust(_WIDTH).encode(), 0)
            except OSError:
                pass  # The commit stands, and the next writer tries again.

    def close(self) -> None:
        fcntl.flock(self._file, fcntl.LOCK_UN)  # A fork may have a copy of the descriptor.
        os.close(self._file)


def _parse(words: str) -> dict[str, int]:
    """Leaves out what makes no sense, since sandboxed commands can write the file."""
    pairs = (word.partition("=") for word in words.split())
    return {
        table: int(last)
        for table, _, last in pairs
        if table in _TABLES and last.isdecimal() and len(last) < 16
    }
