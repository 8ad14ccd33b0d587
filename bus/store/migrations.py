"""Makes a new database, and brings one from an earlier release up to date."""

from __future__ import annotations

import fcntl
import os
import time

import apsw

from bus.errors import StoreError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO

APPLICATION_ID = 0x42555321  # "BUS!"
_LOCK_TIMEOUT = 60  # Seconds.

MIGRATIONS: list[str] = []
"""The SQL at index N turns format N + 1 into format N + 2. Released entries never change."""


def current() -> int:
    return len(MIGRATIONS) + 1


def exists(path: str) -> bool:
    try:
        return os.lstat(path).st_size > 0
    except FileNotFoundError:
        return False


def create(path: str) -> None:
    """Builds it aside and renames it, so that no process meets half a database."""
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    with _lock(path):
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


def replace(path: str, new: str) -> str | None:
    """Puts the database `new` at the path. Returns where it has kept what was there, if anything.

    The old log goes with the old database: it may hold mail, and must not be replayed into this.
    """
    kept = f"{path}-replaced-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
    if had_one := exists(path):
        os.link(path, kept)  # Not a rename, which would leave a moment with no database.
    if exists(path + "-wal"):
        os.rename(path + "-wal", kept + "-wal")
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
    # A commit logs a whole page for each index that it touches, so small pages commit faster.
    connection.pragma("page_size", 1024)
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
            raise StoreError(
                f"{path} has the older format {version}", fix="run `bus init` to migrate it"
            )
        _migrate(connection, path)


def check_not_newer(connection: apsw.Connection, path: str) -> int:
    """Returns the database's format."""
    version: int = connection.pragma("user_version")
    if version > current():
        raise StoreError(
            f"{path} has format {version}, from a newer release (this one reads {current()})",
            fix="upgrade bus",
        )
    return version


def foreign(path: str) -> StoreError:
    return StoreError(
        f"{path} is not a bus database",
        fix="move it away, point BUS_DB elsewhere, or run `bus restore FILE`",
    )


def _migrate(connection: apsw.Connection, path: str) -> None:
    """All steps in one transaction: a failure leaves the old format whole."""
    connection.transaction_mode = "IMMEDIATE"
    with _lock(path), connection:
        for step in MIGRATIONS[connection.pragma("user_version") - 1 :]:
            connection.execute(step)
        connection.pragma("user_version", current())


def _lock(path: str) -> BinaryIO:
    """Held until it is closed. Importing filelock would triple the time of a first hook."""
    descriptor = os.open(path + "-lock", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    give_up = time.monotonic() + _LOCK_TIMEOUT
    while time.monotonic() < give_up:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return open(descriptor, "rb")
        except BlockingIOError:
            time.sleep(0.01)
    os.close(descriptor)
    raise TimeoutError


def _remove(path: str) -> None:
    if os.path.lexists(path):
        os.unlink(path)
