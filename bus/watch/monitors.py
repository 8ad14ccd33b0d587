"""What people do with declared monitors: list, check, try and approve them."""

import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from bus import text
from bus.drain import watching
from bus.errors import BusError, NotFoundError, RefusedError, UsageError
from bus.install import findings
from bus.record import Record
from bus.store.database import Store
from bus.watch import catalog, ledger, letters, reports, runner, sources, trust
from bus.watch.catalog import Declared


class MonitorInfo(Record):
    id: str
    path: str
    scope: str
    """project or user"""
    type: str | None
    state: str
    """running, waiting (for an agent, or for its first look), failing, unapproved or invalid"""
    problem: str | None


class Trial(Record):
    """One look, which changed nothing."""

    id: str
    items: int
    """How many files, replies or branches it sees."""
    changed: int | None
    """How many of them differ from the baseline, if there is one."""
    preview: str


def validate(path: str | None = None) -> list[Declared]:
    """Loads a file, a monitor's folder, a monitors folder or a project. Runs nothing."""
    if path is None:
        found = catalog.around(os.getcwd())
    elif (given := Path(path).absolute()).is_dir():
        nested = given / watching.FOLDER
        own = [each for each in given.iterdir() if catalog.is_folder_form(each)]
        folder = nested if nested.is_dir() else given
        found = [catalog.load(each, path) for each in own] + (
            [] if own and folder.name != "monitors" else catalog.Catalog(path, folder).monitors()
        )
    elif os.path.lexists(given):
        found = [catalog.load(given, str(given.parent))]
    else:
        raise NotFoundError(f"{text.line(path)} does not exist; give a monitor's file or folder")
    if not found:
        raise NotFoundError(f"no monitors are there; write {watching.FOLDER}/ID.md (docs/watch.md)")
    return found


class Monitors:
    """The monitors of the project that holds `folder`, and the user's own."""

    def __init__(self, store: Store, folder: str | None = None) -> None:
        self._store, self._folder = store, os.path.abspath(folder or ".")

    def listed(self) -> list[MonitorInfo]:
        return [self._info(monitor) for monitor in catalog.around(self._folder)]

    def _info(self, monitor: Declared) -> MonitorInfo:
        state, problem = ledger.state_of(self._store, monitor.place), monitor.problem
        if not monitor.front:
            word = "invalid"
        elif not trust.is_approved(monitor):
            word = "unapproved"
        elif not state or not runner.has_listener(self._store, "runner"):
            word = "waiting"
        elif problem := state.failure:
            word = "failing"
        else:
            word = "running" if state.scope == monitor.front.watch.scope else "waiting"
        return MonitorInfo(
            id=monitor.id,
            path=catalog.printable(str(monitor.path)),
            scope="user" if monitor.is_users else "project",
            type=monitor.front.watch.type if monitor.front else None,
            state=word,
            problem=problem,
        )

    def _named(self, ids: list[str] | None) -> list[Declared]:
        """All of them, if no ids are given. The project's come first."""
        found = catalog.around(self._folder)
        for wanted in ids or ():
            if all(monitor.id != wanted for monitor in found):
                raise NotFoundError(f"no monitor {text.line(wanted, 80)!r}; see `bus watch list`")
        return [monitor for monitor in found if not ids or monitor.id in ids]

    def test(self, monitor_id: str) -> Trial:
        """Looks once, with this process's environment, and stores and mails nothing."""
        monitor = self._named([monitor_id])[0]
        if not monitor.front:
            raise UsageError(f"{monitor.path}: {monitor.problem}")
        if not trust.is_approved(monitor):
            raise RefusedError(
                f"{monitor.path} is not approved, so nothing in it is run; the user can approve "
                "it with `bus watch trust`"
            )
        source = sources.make(monitor, self._store.path, threading.Event())
        try:
            items = {key: item for key, item in source.look({}).items() if item}
        except BusError as error:
            raise BusError(f"{monitor.path}: watch: {source.redact(str(error))}") from None
        finally:
            source.close()
        if not items and monitor.front.watch.type == "file-fingerprint":
            raise BusError(
                f"{monitor.path}: watch.globs: no file matches yet; check cwd and ignore"
            )
        lines = []
        for key, item in list(items.items())[:20]:
            details = source.describe(key, None, item) if len(items) == 1 else []
            lines += [key, *(f"  {line}" for line in reports.fitted(details, 1000))]
        lines += [f"and {len(items) - 20:,} more"] if len(items) > 20 else []
        preview = letters.event(catalog.printable(str(monitor.path)), monitor.instructions, lines)
        digests = {key: item.digest for key, item in items.items()}
        changed = self._changed(monitor, digests)
        return Trial(id=monitor.id, items=len(items), changed=changed, preview=preview)

    def _changed(self, monitor: Declared, digests: dict[str, str]) -> int | None:
        state, watch = (
            ledger.state_of(self._store, monitor.place),
            monitor.front and monitor.front.watch,
        )
        if not state or not watch or state.scope != watch.scope or watch.type == "schedule":
            return None
        known = ledger.digests(self._store, state)
        keys = digests.keys() if watch.type == "incoming-changes" else {*known, *digests}
        return sum(known.get(key) != digests.get(key) for key in keys)

    def unapproved(self, ids: list[str] | None = None) -> list[Declared]:
        """What to show the user before `approve`."""
        trust.insist_on_the_user(self._store, "trust")
        found = self._named(ids)
        for monitor in found if ids else ():
            if monitor.problem:
                raise UsageError(f"{monitor.path}: {monitor.problem}")
        return [monitor for monitor in found if monitor.front and not trust.is_approved(monitor)]

    def approve(self, monitors: list[Declared]) -> None:
        """Approves them as they were when `unapproved` read them. Refused to an agent."""
        trust.insist_on_the_user(self._store, "trust")
        for monitor in monitors:
            trust.approve(monitor)
        self._ring()
        watching.ensure_runner(self._store, self._folder)

    def revoke(self, ids: list[str] | None = None) -> list[Declared]:
        found = [monitor for monitor in self._named(ids) if not monitor.is_users]
        for monitor in found:
            trust.revoke(monitor)
        self._ring()
        return found

    def _ring(self) -> None:
        with self._store.write():
            self._store.ring(watching.RUNNER_TOPIC)

    def restart(self) -> None:
        """Replaces the runner with one that has this process's environment."""
        store = self._store
        trust.insist_on_the_user(store, "restart")
        old = set(store.signals.listeners(watching.RUNNER_TOPIC))
        watching.start_runner(store, runner.SUCCESSOR)
        deadline = time.monotonic() + 15
        while old & set(store.signals.listeners(watching.RUNNER_TOPIC)):
            if time.monotonic() > deadline:
                raise BusError("the runner does not make way; run `bus doctor`")
            time.sleep(0.05)


def examine() -> Iterator[findings.Finding]:
    """The lines of `bus doctor` for the monitors around the current folder."""
    fixes = {
        "invalid": "correct it, and check with `bus watch validate`",
        "unapproved": "run `bus watch trust`",
        "failing": "try it with `bus watch test {id}`",
    }
    with Store(patience=5) as store:
        listed = Monitors(store).listed()
    for each in listed:
        words = f"monitor {each.id} is {each.state}"
        if fix := fixes.get(each.state):
            cause = f": {text.line(each.problem, 300)}" if each.problem else ""
            yield findings.warn(words + cause, fix.format(id=each.id))
        else:
            yield findings.ok(words if each.state == "running" else f"{words} for an agent's turn")
