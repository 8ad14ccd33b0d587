"""Keeps ids from being used twice, even after a restore, and makes writers take turns.

The file `bus.db-ids` has the highest id that each table has given out, as `messages=12 agents=5`.
It lies outside the database so that a restore leaves it alone. A writer locks it for its whole
transaction, since another thread can make the process lose SQLite's own lock (see `locks`).
"""

from __future__ import annotations

import os

from bus.store import error_log, locks

TYPE_CHECKING = False
if TYPE_CHECKING:
    import apsw

_TABLES = ("agents", "messages", "streams")
_HIGHEST = "SELECT coalesce(group_concat(name || '=' || seq, ' '), '') FROM sqlite_sequence"
_RAISE = """
    UPDATE sqlite_sequence SET seq = :id WHERE name = :table;
    INSERT INTO sqlite_sequence SELECT :table, :id WHERE NOT changes()"""
_WIDTH = 128  # Always written whole, so that a full disk has room for it.


class WritersTurn:
    """The locked file. Raises TimeoutError if another writer keeps it for too long."""

    def __init__(self, database: str, timeout: float = locks.TIMEOUT) -> None:
        self._database, self._recorded = database, ""
        self._file = locks.lock_file(database + "-ids", timeout)

    def skip_used_ids(self, connection: apsw.Connection) -> None:
        """Moves the database's counters past the ids that the file has. Call in a transaction."""
        self._recorded = os.pread(self._file, _WIDTH, 0).decode(errors="replace").rstrip()
        if gone := _skip(connection, self._recorded):
            error_log.write(self._database, f"the database was restored or lost: {gone} are gone")

    def record(self, used: str) -> None:
        """Notes the ids that `highest` returned in a transaction. Call after its commit."""
        if used != self._recorded:
            try:
                os.pwrite(self._file, used.ljust(_WIDTH).encode(), 0)
            except OSError:
                pass  # The commit stands, and the next writer tries again.

    def close(self) -> None:
        locks.unlock_file(self._file)


def highest(connection: apsw.Connection) -> str:
    """Returns the highest id that each table has given out, as the file spells them."""
    words: str = connection.execute(_HIGHEST).get
    return words


def carry_over(current: apsw.Connection, restored: apsw.Connection) -> None:
    """Moves a restored database's counters past the current one's. 0.1.0 kept no file of ids."""
    _skip(restored, highest(current))


def _skip(connection: apsw.Connection, used: str) -> str | None:
    """Raises the counters to the used ids, and names the messages that this skips."""
    if (own := highest(connection)) == used:
        return None
    known, skipped = _parse(own), None
    for table, last in _parse(used).items():
        if last > known.get(table, 0):
            connection.execute(_RAISE, {"table": table, "id": last})
            if table == "messages":
                skipped = f"messages #{known.get(table, 0) + 1} to #{last}"
    return skipped


def _parse(words: str) -> dict[str, int]:
    """Returns each table's id. It ignores nonsense, since sandboxed commands can write the file."""
    pairs = (word.partition("=") for word in words.split())
    return {
        table: int(last)
        for table, _, last in pairs
        if table in _TABLES and last.isdecimal() and len(last) < 16
    }
