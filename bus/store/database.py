"""The connection, its transactions, and the loader of the `.sql` files."""

from __future__ import annotations

import errno
import os
import sys
import time

import apsw

from bus.errors import RefusedError, StoreError
from bus.store import disks, error_log, ids, locks, migrations
from bus.store.ids import WritersTurn
from bus.store.signals import ANY_CHANGE, Signals
from bus.system import clock, folders

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any, TypeVar

    from bus.fast.record import Record

    R = TypeVar("R", bound=Record)

CLOSED = "BUS_CLOSED"
"""Names the database to a check, which would otherwise count as the person."""


def locate(path: str | os.PathLike[str] | None = None) -> str:
    """Returns the database's path, with links in its folder resolved. hooks/gate.sh does too."""
    given = os.path.expanduser(path or os.environ.get("BUS_DB") or "~/.bus/bus.db")
    folder, name = os.path.split(folders.absolute(given))
    return os.path.join(os.path.realpath(folder), name)


UNANSWERED = "(kind = 'request' AND status = 'done' AND answered_at IS NULL)"
_UNFINISHED = "(status = 'new' OR status = 'claimed')"
_IN_PROJECTS = "(:any_project OR coalesce(project, '') IN (:project, :other_project))"


def queries(module_file: str) -> dict[str, str]:
    """Returns the queries in the `.sql` file beside a module, each by its `-- name:` line.

    They are read as the module is imported, so an upgrade cannot mix old code with new queries.
    A "+" before `{unfinished}` or `{unanswered}` keeps SQLite from choosing an index by it.
    """
    with open(module_file.removesuffix(".py") + ".sql", "rb", buffering=0) as file:
        whole = file.read().decode()
    whole = whole.replace("{unfinished}", _UNFINISHED).replace("{unanswered}", UNANSWERED)
    whole = whole.replace("{in_projects}", _IN_PROJECTS)
    entries = (entry.partition("\n") for entry in whole.split("-- name: ")[1:])
    return {name: sql.rstrip().removesuffix(";") for name, _, sql in entries}


_VERSIONS = "PRAGMA schema_version; PRAGMA user_version"
_COLUMNS: dict[str, list[str]] = {}


class Store:
    """One connection. Queries take named parameters, and leave no cursor open."""

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        read_only: bool = False,
        timeout: float = locks.TIMEOUT,
    ) -> None:
        self.path = locate(path)
        if self.path == os.environ.get(CLOSED):
            raise RefusedError("a check or `setup` cannot use bus; take that command out of it")
        self.read_only = read_only
        self.now, self.tick = clock.now(), clock.tick()
        """The clocks as they stood when the last transaction began."""
        self.to_notify: set[str] = set()
        self.after_commit: dict[str, Callable[[], None]] = {}
        """Run once the transaction has committed; a later entry replaces an earlier of its name."""
        self._timeout = timeout
        self._waiting_since = 0.0
        self._is_open = False
        self._schema_version: int | None = None
        self.generation = 0
        """Rises whenever the database turns out to have been restored, replaced or rebuilt."""
        self._open()

    def _open(self) -> None:
        try:
            disks.require_local(os.path.dirname(self.path))
            with locks.OPENING:
                while not self._is_open:
                    self._connect()
        except (apsw.Error, OSError) as error:
            raise self._explained(error) from None

    def _connect(self) -> None:
        """Tries once to connect. Leaves the store closed if the file was replaced meanwhile."""
        if not migrations.exists(self.path):
            if self.read_only:
                raise StoreError(f"there is no database at {self.path}; run `bus init`")
            migrations.create(self.path)
        inode = locks.inode(self.path)
        access = apsw.SQLITE_OPEN_READONLY if self.read_only else apsw.SQLITE_OPEN_READWRITE
        self.connection = apsw.Connection(self.path, access | apsw.SQLITE_OPEN_NOFOLLOW)
        try:
            self._configure()
            if inode and inode == locks.inode(self.path):
                self.signals = Signals(self.path)
                self._locks = locks.InUse.join(self.path, inode)
                self._is_open = self._is_durable = True
        finally:
            if not self._is_open:
                self.connection.close()

    def _configure(self) -> None:
        self.connection.set_busy_handler(self._wait_for_lock)
        self.connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)  # It may be foreign.
        self.connection.config(apsw.SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0)
        # Or a query with a bound LIMIT is planned afresh each time that it runs.
        self.connection.config(apsw.SQLITE_DBCONFIG_ENABLE_QPSG, 1)
        migrations.check(self.connection, self.path, may_migrate=not self.read_only)
        # On macOS only fullfsync reaches the drive; elsewhere it means nothing.
        self.connection.execute(
            "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA checkpoint_fullfsync = ON;"
            "PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY;"
            "PRAGMA journal_size_limit = 8388608; PRAGMA wal_autocheckpoint = 4000"
        ).fetchall()

    def close(self) -> None:
        """Closes the connection. The last one moves the log into the file, and deletes it."""
        if not self._is_open:
            return
        self._is_open = False
        with locks.OPENING:
            try:
                turn = WritersTurn(self.path, 0) if not self.is_replaced() else None
            except OSError:  # Somebody is writing, so this is not the last.
                turn = None
            try:
                if turn and not self.is_replaced() and self._locks.unlock_if_alone():
                    self.connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0)
                self.connection.close()
            finally:
                if turn:
                    turn.close()
                self._locks.leave()
        self.signals.close()

    def __enter__(self) -> Store:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def fold_log(self) -> None:
        """Moves the write-ahead log into the file, which a read-only last user cannot."""
        try:
            self.connection.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
        except apsw.BusyError:
            pass  # Others are at work, and one of them will be last.

    def is_replaced(self) -> bool:
        """Whether the path now names another database or log than the one that is open, or none."""
        return not self._locks.is_current()

    def take_for_itself(self) -> bool:
        """Locks the whole database until `close`. Returns False if another has it open."""
        if not self._locks.unlock_if_alone():
            return False
        try:
            self.connection.execute("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE").fetchall()
        except apsw.BusyError:
            self._locks.lock()
            return False
        return True

    def write(self, *, durable: bool = True) -> Transaction:
        """Takes the write lock. Leaving the block commits, then notifies listeners.

        A commit that is not `durable` outlasts any crash but a power cut, and waits for no disk.
        The next durable one, by anybody, takes it along.
        """
        return Transaction(self, is_write=True, is_durable=durable)

    def read(self) -> Transaction:
        """Returns a transaction that gives several queries one consistent view."""
        return Transaction(self, is_write=False, is_durable=self._is_durable)

    def notify(self, topic: str) -> None:
        """Notifies the topic's listeners once the transaction has committed."""
        self.to_notify.add(topic)

    def run(self, query: str, /, **parameters: Any) -> int:
        """Returns the number of rows changed."""
        self.connection.execute(query, parameters)
        return self.connection.changes()

    def insert(self, query: str, /, **parameters: Any) -> int:
        """Returns the new row's id."""
        self.connection.execute(query, parameters)
        return self.connection.last_insert_rowid()

    def rows(self, query: str, /, **parameters: Any) -> list[tuple[Any, ...]]:
        with locks.against_forks():
            return self.connection.execute(query, parameters).fetchall()

    def column(self, query: str, /, **parameters: Any) -> list[Any]:
        return [row[0] for row in self.rows(query, **parameters)]

    def value(self, query: str, /, **parameters: Any) -> Any:
        """Returns the first column of the first row, or None."""
        rows = self.rows(query, **parameters)
        return rows[0][0] if rows else None

    def all(self, record: type[R], query: str, /, **parameters: Any) -> list[R]:
        records = []
        with locks.against_forks():
            for row in (cursor := self.connection.execute(query, parameters)):
                if query not in _COLUMNS:
                    _COLUMNS[query] = [column[0] for column in cursor.get_description()]
                made = record.__new__(record)
                made.__dict__ = dict(zip(_COLUMNS[query], row, strict=True))
                records.append(made)
        return records

    def one(self, record: type[R], query: str, /, **parameters: Any) -> R | None:
        records = self.all(record, query, **parameters)
        return records[0] if records else None

    def _wait_for_lock(self, attempts: int) -> bool:
        if attempts == 0:
            self._waiting_since = time.monotonic()
        locks.pause(attempts)
        return time.monotonic() - self._waiting_since < self._timeout

    def _explained(self, error: BaseException) -> BaseException:
        """Turns a fault of the disk or the file into an error that names the fix."""
        folder = os.path.dirname(self.path)
        code = error.errno if isinstance(error, OSError) else None
        if isinstance(error, apsw.NotADBError):
            return migrations.foreign(self.path)
        if isinstance(error, apsw.FullError) or code in (errno.ENOSPC, errno.EDQUOT):
            words = f"the disk that holds {folder} is full"
            fix = "free some space, or move BUS_DB"
        elif isinstance(error, apsw.BusyError | TimeoutError):
            words = f"{self.path} stayed locked"
            fix = "if that lasts, end the stopped process that holds it"
        elif isinstance(error, apsw.CorruptError):
            words, fix = (
                f"{self.path} is damaged",
                "run `bus restore FILE`, or move it and its -wal away",
            )
        elif os.path.islink(self.path) or os.path.isdir(self.path):
            words = f"{self.path} is a link or a folder"
            fix = "set BUS_DB to the database file itself"
        elif isinstance(error, OSError | apsw.ReadOnlyError | apsw.CantOpenError | apsw.IOError):
            words = f"cannot write to {folder} ({error})"
            fix = (
                "check its permissions and free space. In a "
                "sandbox, add it to sandbox.filesystem.allowWrite, as `bus install` does. "
                "BUS_DB names another database"
            )
        else:
            return error
        return StoreError(words, fix=fix)


class Transaction:
    def __init__(self, store: Store, *, is_write: bool, is_durable: bool) -> None:
        self._store, self._is_write, self._is_durable = store, is_write, is_durable
        self._turn: WritersTurn | None = None

    def __enter__(self) -> Store:
        store, self._against_forks = self._store, locks.against_forks()
        self._against_forks.acquire()
        try:
            self._reach_the_current_file()
            if self._is_durable != store._is_durable:
                store.connection.pragma("synchronous", "full" if self._is_durable else "normal")
                store._is_durable = self._is_durable
            store.connection.execute("BEGIN IMMEDIATE" if self._is_write else "BEGIN")
            self._check_schema()
            if self._turn:
                self._turn.skip_used_ids(store.connection)
        except BaseException as error:
            raise self._rolled_back(error) from None
        store.now, store.tick = clock.now(), clock.tick()
        return store

    def _reach_the_current_file(self) -> None:
        """Opens the database again if it was replaced. A writer also waits for its turn."""
        store = self._store
        while True:
            if self._is_write and store._is_open:
                try:
                    self._turn = WritersTurn(store.path, store._timeout)
                except FileNotFoundError:
                    pass  # The whole folder is gone.
            if store._is_open and not store.is_replaced():
                return
            self._end_turn()
            store.close()
            store.generation += 1
            store._schema_version = None
            store._open()

    def _check_schema(self) -> None:
        """Notices a migration or a restore, either of which raises SQLite's schema version."""
        store = self._store
        version, its_format = store.connection.execute(_VERSIONS).get
        if its_format != migrations.current():  # A newer release has migrated it.
            migrations.check(store.connection, store.path, may_migrate=False)
        store.generation += store._schema_version not in (None, version)
        store._schema_version = version

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error is not None:
            raise self._rolled_back(error)
        store = self._store
        try:
            used = ids.highest(store.connection) if self._turn else ""
            store.connection.execute("COMMIT")
            if self._turn:
                if store.is_replaced():
                    raise StoreError(
                        f"{store.path} was moved or replaced during this change, so it may not "
                        "be stored; check with `bus log`, and do it again"
                    )
                self._turn.record(used)
        except BaseException as failure:
            raise self._rolled_back(failure) from None
        self._end_turn()
        self._against_forks.release()
        self._announce()

    def _end_turn(self) -> None:
        if self._turn:
            self._turn.close()
            self._turn = None

    def _rolled_back(self, error: BaseException) -> BaseException:
        store = self._store
        try:
            if store._is_open and store.connection.in_transaction:
                store.connection.execute("ROLLBACK")
        finally:
            self._end_turn()
            self._against_forks.release()
        store.to_notify, store.after_commit = set(), {}
        return store._explained(error) if isinstance(error, apsw.Error | OSError) else error

    def _announce(self) -> None:
        """Notifies listeners and runs `after_commit`. It logs errors, since the commit stands."""
        store = self._store
        topics, actions = store.to_notify, store.after_commit
        store.to_notify, store.after_commit = set(), {}
        try:
            for topic in (*topics, ANY_CHANGE) if topics else ():
                store.signals.listeners(topic, notify=True)
            for action in actions.values():
                action()
        except Exception as error:
            error_log.write_error(store.path, "after a commit", error)


def array(values: Iterable[int]) -> Any:
    """Returns a parameter for `IN carray(:name)`, without numbers that no row can have."""
    # carray refuses an empty array, and no id or lane is negative.
    numbers = [number.to_bytes(8, sys.byteorder) for number in values if 0 <= number < 1 << 63]
    packed = b"".join(numbers) or b"\xff" * 8
    return apsw.carray(packed, flags=apsw.SQLITE_CARRAY_INT64)
