"""Copies the database to a file, and brings such a copy back, while sessions run."""

import glob
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from urllib.parse import quote

import apsw

from bus import reservations, sessions
from bus.agents import registry
from bus.errors import BusError, RefusedError, StoreError, UsageError
from bus.fast.record import Record
from bus.messages import children, delivery, history, storage
from bus.store import disks, ids, migrations
from bus.store.database import Store, locate, queries
from bus.store.signals import ANY_CHANGE
from bus.system import folders
from bus.watch import running_streams

SQL = queries(__file__)


class Restored(Record):
    path: str
    last_id: int
    """Of the newest message in the backup."""
    kept: str | None
    """Where the database that it replaced is now."""


def backup(store: Store, file: str | os.PathLike[str]) -> str:
    """Writes a checked copy, whole or not at all, and returns its path."""
    path = _resolve(file)
    if path.startswith(store.path):
        raise UsageError(f"{path} is among the database's own files; choose another place")
    try:
        with tempfile.TemporaryDirectory(dir=os.path.dirname(path), prefix=".bus-") as scratch:
            draft = f"{scratch}/copy"
            with store.read():
                _require_replaceable(path, store)
                _require_sound(store.connection)
                _copy(store.connection, draft, journal_mode="delete")
            os.replace(draft, path)
    except OSError as error:
        raise BusError(f"cannot write {path} ({error.strerror}); choose another place") from None
    return path


def _resolve(file: str | os.PathLike[str]) -> str:
    if (given := os.fspath(file)) == "-" or not os.path.basename(given):
        raise UsageError("a backup is a file, not a pipe or a folder; give the file's name")
    return os.path.realpath(folders.absolute(os.path.expanduser(given)))


def _require_replaceable(path: str, store: Store) -> None:
    """Refuses any existing file but an empty one, or an earlier backup of this same database."""
    is_file, earlier = os.path.isfile(path), None
    if not os.path.lexists(path) or (is_file and not os.path.getsize(path)):
        return
    if is_file and not any(os.path.exists(path + end) for end in ("-wal", "-signals")):  # In use.
        with suppress(apsw.Error), closing(_open(path)) as connection:
            if connection.pragma("application_id") == migrations.APPLICATION_ID:
                earlier = connection.execute(SQL["origin"]).get
    if not earlier:
        raise RefusedError(f"{path} exists and is not a backup of bus; choose another name")
    [(made_at, highest_id)] = store.rows(SQL["origin"])
    if earlier[0] != made_at or earlier[1] > highest_id:
        raise RefusedError(
            f"{path} is a backup of another database, or of one that was lost; bring it back "
            "with `bus restore`, or choose another name"
        )


def restore(file: str | os.PathLike[str], path: str | os.PathLike[str] | None = None) -> Restored:
    """Replaces the database with the backup. Running agents keep their names and reservations.

    It works on a damaged or missing database too, so it is no method of `Bus`.
    """
    source, path = _resolve(file), locate(path)
    if source == path:
        raise UsageError(f"{source} is the database itself; name a backup")
    if not os.path.isfile(source):
        raise UsageError(f"there is no file {source}; name one that `bus backup` wrote")
    disks.require_local(os.path.dirname(path))
    try:
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        with _checked_copy(source, path) as draft, closing(ids.WritersTurn(path)) as turn:
            with Store(draft) as restored, restored.write():
                last_id = history.last_id(restored)
                turn.skip_used_ids(restored.connection)
            kept = _overwrite(path, draft) if _opens(path) else migrations.replace(path, draft)
    except (OSError, apsw.Error) as error:
        raise StoreError(f"cannot replace {path} ({error}); nothing was restored") from None
    with Store(path) as store, store.write():
        store.notify(ANY_CHANGE)
        store.signals.raise_flag(reservations.FLAG)
        for agent in registry.listed(store):
            registry.alert(store, agent)
            store.notify(agent.agent_id)
    return Restored(path=path, last_id=last_id, kept=kept)


def _opens(path: str) -> bool:
    with suppress(StoreError):
        if migrations.exists(path):
            Store(path).close()
            return True
    return False


def _overwrite(path: str, draft: str) -> str:
    """Copies the draft into the database, and returns where it has kept the old content.

    It is one transaction of SQLite's, so an interruption changes nothing, and programs that know
    nothing of `WritersTurn` wait too.
    """
    kept, aside = migrations.name_for_replaced(path), draft + "-replaced"
    with ExitStack() as stack:
        target, current, restored = (stack.enter_context(Store(p)) for p in (path, path, draft))
        pages = stack.enter_context(target.connection.backup("main", restored.connection, "main"))
        pages.step(0)  # Takes the write lock.
        # What a damaged database cannot give is left out; its sessions rejoin at their next hook.
        with restored.write(), suppress(StoreError, apsw.CorruptError):
            ids.carry_over(current.connection, restored.connection)
            sessions.carry_over(current, restored)
            reservations.carry_over(current, restored)
            running_streams.carry_over(current, restored)
            _tell_of_dropped_jobs(current, restored)
        _copy(current.connection, aside, journal_mode="wal")
        os.rename(aside, kept)
        pages.step()
    return kept


def _tell_of_dropped_jobs(current: Store, restored: Store) -> None:
    """Tells the sender of each child's job that the backup lacks, since no outcome will come."""
    for child in registry.listed(current):
        for job in storage.get_all(current, children.unfinished_jobs(current, child.agent_id)):
            if not any(same.ts == job.ts for same in storage.get_all(restored, [job.id])):
                words = (
                    f"Job #{job.id} was dropped when the database was restored, so no outcome "
                    f"will come. {child.name} may still be working on it; ask with "
                    f"`bus send --to {child.name}`."
                )
                storage.send_notice(restored, job.from_agent, words, lane=delivery.OUTCOME)


@contextmanager
def _checked_copy(source: str, path: str) -> Iterator[str]:
    """Yields a sound copy of the backup, beside the database so that a rename can install it."""
    _require_its_log(source, path)
    folder, name = os.path.split(path)
    with tempfile.TemporaryDirectory(dir=folder, prefix=f"{name}-restoring-") as scratch:
        draft = f"{scratch}/copy"
        try:
            with closing(_open(source)) as original:
                if original.pragma("application_id") != migrations.APPLICATION_ID:
                    raise apsw.NotADBError("it is another kind of file")
                migrations.check_not_newer(original, source)
                _require_sound(original)
                _copy(original, draft, journal_mode="wal")
        except apsw.Error as error:
            raise StoreError(
                f"{source} is not a sound backup of bus ({error}); nothing was restored"
            ) from None
        yield draft


def _require_its_log(source: str, path: str) -> None:
    """Refuses a database that was moved away without its log, which has its newest mail.

    Such a file was last written before the log was, and renamed after that.
    """
    with open(source, "rb") as file:
        uses_a_log, times = file.read(19)[18:] == b"\2", os.stat(source)
    for log in glob.glob(glob.escape(path) + "*-wal") if uses_a_log else ():
        is_stray = not os.path.exists(log.removesuffix("-wal")) and migrations.exists(log)
        if is_stray and times.st_mtime <= os.path.getmtime(log) <= times.st_ctime:
            raise RefusedError(
                f"{source} seems to have been moved without its newest mail; rename {log} to "
                f"{source}-wal (or move that log away, if it is another's), then restore again"
            )


def _require_sound(connection: apsw.Connection) -> None:
    if (damage := connection.pragma("integrity_check", 1)) != "ok":
        raise apsw.CorruptError(" ".join(damage.split()))


def _open(path: str) -> apsw.Connection:
    """Opens a backup to read. One with no log gets none, so it may be on a read-only disk."""
    options = "mode=ro" if os.path.exists(path + "-wal") else "immutable=1"
    address = f"file:{quote(os.fsencode(path))}?{options}"
    connection = apsw.Connection(address, apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI)
    connection.config(apsw.SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0)
    return connection


def _copy(source: apsw.Connection, path: str, *, journal_mode: str) -> None:
    os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    with closing(apsw.Connection(path)) as copy:
        copy.pragma("fullfsync", True)
        try:
            with copy.backup("main", source, "main") as pages:
                pages.step()
        except apsw.FullError:
            raise BusError("there is no room for the copy; free some space") from None
        if copy.pragma("page_size") != (size := migrations.PAGE_SIZE):  # A restore needs the same.
            copy.execute(f"PRAGMA journal_mode = off; PRAGMA page_size = {size}; VACUUM").fetchall()
        copy.pragma("journal_mode", journal_mode)
