"""Makes a new database, and brings one from an earlier release up to date."""

from __future__ import annotations

import os
import time

import apsw

from bus.errors import StoreError
from bus.store import error_log, locks

APPLICATION_ID = 0x42555321  # "BUS!"
PAGE_SIZE = 1024  # Small pages commit faster, as a commit logs one for each index that it touches.

MIGRATIONS = [f"{os.path.dirname(__file__)}/upgrades/to-format-{number}.sql" for number in (2, 3)]
"""The file at index N turns format N + 1 into format N + 2. Released ones never change."""


class NewerFormatError(StoreError):
    """A later release has migrated the database."""


class OlderFormatError(StoreError):
    """The database needs a migration, which this connection may not make."""


def current() -> int:
    return len(MIGRATIONS) + 1


def exists(path: str) -> bool:
    try:
        return os.lstat(path).st_size > 0
    except FileNotFoundError:
        return False


def create(path: str) -> None:
    """Makes the database aside and renames it, so that no process meets half of one."""
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    lock = locks.lock_file(path + "-lock", locks.TIMEOUT)
    try:
        if exists(path):
            return
        if os.path.lexists(path) and os.path.lexists(path + "-signals"):  # It has been in use.
            raise StoreError(
                f"{path} is empty, so its mail is gone",
                fix="run `bus restore FILE`, or delete it to start afresh",
            )
        draft = path + "-new"
        for ending in ("", "-wal", "-shm", "-journal"):
            _remove(draft + ending)
        build(draft)
        replace(path, draft)
    finally:
        locks.unlock_file(lock)


def name_for_replaced(path: str) -> str:
    return f"{path}-replaced-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"


def replace(path: str, new: str) -> str | None:
    """Puts `new` in place of a database that is missing or does not open. Returns where that went.

    The old log goes with the old database: it may hold mail, and must not be replayed into this.
    """
    kept = name_for_replaced(path)
    if had_one := exists(path):
        os.link(path, kept)  # Not a rename, which would leave a moment with no database.
    if exists(path + "-wal"):
        os.rename(path + "-wal", kept + "-wal")
        if not had_one:
            words = f"its newest mail is in {kept}-wal; if it is now FILE, rename that FILE-wal"
            error_log.write(path, f"the database was moved or deleted while open, and {words}")
    for ending in ("-wal", "-shm", "-journal"):
        _remove(path + ending)
    os.replace(new, path)
    folder = os.open(os.path.dirname(path), os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
    return kept if had_one else None


def build(path: str) -> None:
    """Makes an empty database, at a path that no other process uses."""
    from bus import assets

    os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    connection = apsw.Connection(path, apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_NOFOLLOW)
    connection.pragma("page_size", PAGE_SIZE)
    with open(assets.path("bus.schema.sql"), encoding="utf-8") as schema, connection:
        connection.execute(schema.read())
        connection.pragma("application_id", APPLICATION_ID)
        connection.pragma("user_version", current())
    connection.pragma("journal_mode", "wal")
    connection.close()


def check(connection: apsw.Connection, path: str, *, may_migrate: bool) -> None:
    if connection.pragma("application_id") != APPLICATION_ID:
        raise foreign(path)
    if (version := check_not_newer(connection, path)) < current():
        if not may_migrate:
            raise OlderFormatError(
                f"{path} has the older format {version}", fix="run `bus init` to migrate it"
            )
        _migrate(connection)


def check_not_newer(connection: apsw.Connection, path: str) -> int:
    """Returns the database's format."""
    version: int = connection.pragma("user_version")
    if version > current():
        raise NewerFormatError(
            f"{path} has format {version}, from a newer release (this one reads {current()})",
            fix="upgrade bus, or if you have, start this program again",
        )
    return version


def foreign(path: str) -> StoreError:
    return StoreError(
        f"{path} is not a bus database",
        fix="move it away, point BUS_DB elsewhere, or run `bus restore FILE`",
    )


def _migrate(connection: apsw.Connection) -> None:
    """Runs all steps in one transaction. None are left if another process was first."""
    connection.transaction_mode = "IMMEDIATE"
    with connection:
        version: int = connection.pragma("user_version")
        for step in MIGRATIONS[version - 1 :]:
            with open(step, encoding="utf-8") as file:
                connection.execute(file.read())
        if version < current():
            connection.pragma("user_version", current())


def _remove(path: str) -> None:
    if os.path.lexists(path):
        os.unlink(path)
