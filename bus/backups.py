"""Copies the database to a file, and brings such a copy back, while sessions run."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from urllib.parse import quote

import apsw

from bus import sessions
from bus.agents import registry
from bus.errors import BusError, RefusedError, StoreError, UsageError
from bus.fast.record import Record
from bus.messages import history
from bus.store import disks, migrations
from bus.store.database import Store, locate
from bus.store.ids import WritersTurn
from bus.store.signals import ANY_CHANGE
from bus.system import folders
from bus.watch.streams import records

_LOCK_TIMEOUT = 60  # Seconds.


class Restored(Record):
    path: str
    last_id: int
    """Of the newest message in the backup."""
    kept: str | None
    """Where the database that it replaced is now."""


def backup(store: Store, file: str | os.PathLike[str]) -> str:
    """Writes the copy whole or not at all, and returns its path. It replaces only a backup."""
    path = os.path.realpath(folders.absolute(os.path.expanduser(file)))
    if path.startswith(store.path):
        raise UsageError(f"{path} is among the database's own files; choose another place")
    if os.path.isdir(path) or (migrations.exists(path) and not _is_backup(path)):
        raise RefusedError(f"{path} exists and is not a backup of bus; choose another name")
    try:
        with tempfile.TemporaryDirectory(dir=os.path.dirname(path), prefix=".bus-") as scratch:
            draft = f"{scratch}/copy"
            with store.read():
                _copy(store.connection, draft, journal_mode="delete")
            os.replace(draft, path)
    except OSError as error:
        raise BusError(f"cannot write {path} ({error.strerror}); choose another place") from None
    return path


def restore(file: str | os.PathLike[str], path: str | os.PathLike[str] | None = None) -> Restored:
    """Replaces the database with the backup. Running agents keep their names and their arming.

    It works on a damaged or missing database too, so it is no method of `Bus`.
    """
    source, path = os.path.realpath(folders.absolute(os.path.expanduser(file))), locate(path)
    if source == path:
        raise UsageError(f"{source} is the database itself; name a backup")
    if not os.path.isfile(source):
        raise UsageError(f"there is no file {source}; name one that `bus backup` wrote")
    disks.require_local(os.path.dirname(path))
    try:
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        with _checked_copy(source, path) as draft, _current(path) as current:
            give_up = time.monotonic() + _LOCK_TIMEOUT
            with closing(WritersTurn(path, lambda _: _pause_until(give_up))):
                with Store(draft) as restored, restored.write():
                    last_id = history.last_id(restored)
                    with suppress(StoreError, apsw.CorruptError):  # They rejoin at their next hook.
                        if current:
                            sessions.carry_over(current, restored)
                            records.carry_over(current, restored)
                kept = migrations.replace(path, draft)
    except OSError as error:
        raise StoreError(f"cannot replace {path} ({error}); nothing was restored") from None
    with Store(path) as store, store.write():
        store.notify(ANY_CHANGE)
        for agent in registry.listed(store):
            registry.alert(store, agent)
            store.notify(agent.agent_id)
    return Restored(path=path, last_id=last_id, kept=kept)


def _pause_until(end: float) -> bool:
    time.sleep(0.001)
    return time.monotonic() < end


@contextmanager
def _current(path: str) -> Iterator[Store | None]:
    """Yields the database that is to be replaced, if it can be opened."""
    store = None
    with suppress(StoreError):
        store = Store(path, read_only=True)
    try:
        yield store
    finally:
        if store:
            store.close()


@contextmanager
def _checked_copy(source: str, path: str) -> Iterator[str]:
    """Yields a sound copy of the backup, beside the database so that a rename can install it."""
    folder, name = os.path.split(path)
    with tempfile.TemporaryDirectory(dir=folder, prefix=f"{name}-restoring-") as scratch:
        draft = f"{scratch}/copy"
        try:
            with closing(_open(source)) as original:
                if original.pragma("application_id") != migrations.APPLICATION_ID:
                    raise apsw.NotADBError("it is another kind of file")
                migrations.check_not_newer(original, source)
                if (damage := original.pragma("integrity_check", 1)) != "ok":
                    raise apsw.CorruptError(damage)
                _copy(original, draft, journal_mode="wal")
        except apsw.Error as error:
            raise StoreError(
                f"{source} is not a sound backup of bus ({error}); nothing was restored"
            ) from None
        yield draft


def _open(path: str) -> apsw.Connection:
    """Opens a backup to read. One with no log gets none, so it may be on a read-only disk."""
    options = "mode=ro" if os.path.exists(path + "-wal") else "immutable=1"
    address = f"file:{quote(os.fsencode(path))}?{options}"
    connection = apsw.Connection(address, apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI)
    connection.config(apsw.SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0)
    return connection


def _is_backup(path: str) -> bool:
    """Whether it is a database of bus that is not in use, as another bus's own might be."""
    with suppress(apsw.Error), closing(_open(path)) as connection:
        is_ours = connection.pragma("application_id") == migrations.APPLICATION_ID
        return is_ours and not any(os.path.exists(path + end) for end in ("-wal", "-signals"))
    return False


def _copy(source: apsw.Connection, path: str, *, journal_mode: str) -> None:
    os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    with closing(apsw.Connection(path)) as copy:
        copy.pragma("fullfsync", True)
        try:
            with copy.backup("main", source, "main") as pages:
                pages.step()
        except apsw.FullError:
            raise BusError("there is no room for the copy; free some space") from None
        copy.pragma("journal_mode", journal_mode)
