"""Lists, checks, tests and approves watch monitors (MONITOR.md files). `runner` runs them."""

import os
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from bus import text, trust
from bus.errors import BusError, NotFoundError, RefusedError, UsageError
from bus.fast.record import Record
from bus.store.database import Store
from bus.system import folders, git
from bus.watch import autostart, event_mail, roots
from bus.watch.monitors import approval, baseline, definition, discovery
from bus.watch.monitors.definition import Definition

if TYPE_CHECKING:
    from bus.watch.monitors.schema import AnyWatch

MonitorState = Literal["running", "waiting", "failing", "unapproved", "invalid"]

_FIXES = {
    "invalid": "correct it, and check with `bus watch validate`",
    "unapproved": "run `bus watch trust {id}`",
    "failing": "try it with `bus watch test {id}`",
}


class MonitorInfo(Record):
    id: str
    path: str
    scope: Literal["project", "user"]
    type: str | None
    state: MonitorState
    """It is waiting until an agent is there and it has looked once."""
    problem: str | None
    fix: str | None


class Trial(Record):
    """The result of `bus watch test`."""

    id: str
    items: int
    """How many files, replies or branches it sees."""
    changed: int | None
    """How many of them differ from the baseline, if there is one."""
    preview: str


def _root_of(path: Path) -> str | None:
    """Returns the project or home whose monitors folder holds this path."""
    return next((str(up) for up in path.parents if path.is_relative_to(up / roots.FOLDER)), None)


def validate(path: str | None = None) -> list[Definition]:
    """Loads a file, a monitor's folder, a monitors folder or a project. Runs nothing."""
    if path is None:
        found = discovery.around(folders.absolute())
    elif (given := Path(folders.absolute(path))).is_dir():
        root = _root_of(given) or str(given)
        nested = given / roots.FOLDER
        own = [each for each in given.iterdir() if definition.is_folder_form(each)]
        folder = nested if nested.is_dir() else given
        found = [definition.load(each, root) for each in own] + (
            []
            if own and folder.name != "monitors"
            else discovery.MonitorsFolder(root, folder).monitors()
        )
    elif os.path.lexists(given):
        found = [definition.load(given, _root_of(given) or str(given.parent))]
    else:
        raise NotFoundError(f"{text.line(path)} does not exist; give a monitor's file or folder")
    if not found:
        raise NotFoundError(f"no monitors are there; write {roots.FOLDER}/ID.md (docs/watch.md)")
    return found


class Monitors:
    """The monitors of the projects that hold `folder`, and the user's own.

    `folder` defaults to the current one. If that was deleted, there is no project.
    """

    def __init__(self, store: Store, folder: str | None = None) -> None:
        self._store = store
        self._folder = folders.absolute(folder) if folder else folders.current()

    def listed(self) -> list[MonitorInfo]:
        has_runner = autostart.is_listening(self._store, autostart.RUNNER)
        return [self._info(monitor, has_runner) for monitor in discovery.around(self._folder)]

    def _info(self, monitor: Definition, has_runner: bool) -> MonitorInfo:
        state, problem = baseline.state_of(self._store, monitor.place), monitor.problem
        if not monitor.front:
            word: MonitorState = "invalid"
        elif not approval.is_approved(monitor):
            word, problem = "unapproved", approval.what_changed(monitor)
        elif not state or not has_runner:
            word = "waiting"
        elif problem := state.failure:
            word = "failing"
        else:
            word = "running" if state.scope == monitor.front.watch.scope else "waiting"
        return MonitorInfo(
            id=monitor.id,
            path=monitor.shown_path,
            scope="user" if monitor.is_users else "project",
            type=monitor.front.watch.type if monitor.front else None,
            state=word,
            problem=problem,
            fix=_FIXES.get(word, "").format(id=monitor.id) or None,
        )

    def _named(self, ids: list[str] | None) -> list[Definition]:
        """Returns the monitors with these ids, nearest first, or else the nearest checkout's."""
        found = discovery.around(self._folder, ids or ())
        if not self._folder and not (ids and {monitor.id for monitor in found} >= set(ids)):
            raise folders.gone()
        if found and not ids:  # A folder above the checkout may be somebody else's.
            nearest = found[0].root
            top = git.ask(nearest, "rev-parse", "--show-toplevel") or nearest
            return [monitor for monitor in found if Path(monitor.root).is_relative_to(top)]
        for wanted in ids or ():
            if all(monitor.id != wanted for monitor in found):
                raise NotFoundError(f"no monitor {text.line(wanted, 80)!r}; see `bus watch list`")
        return found

    def test(self, monitor_id: str) -> Trial:
        """Looks once, with this process's environment, and stores and mails nothing."""
        from bus.watch.monitors import reports  # These load pydantic.
        from bus.watch.monitors.sources import factory

        monitor = self._named([monitor_id])[0]
        if not monitor.front:
            raise UsageError(f"{monitor.path}: {monitor.problem}")
        if not approval.is_approved(monitor):
            raise RefusedError(
                f"{monitor.path} is not approved, so nothing in it is run; the user can approve "
                "it with `bus watch trust`"
            )
        source = factory.make(monitor, self._store.path, threading.Event())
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
        preview = event_mail.event(monitor.shown_path, monitor.instructions, lines)
        digests = {key: item.digest for key, item in items.items()}
        changed = self._changed(monitor.place, monitor.front.watch, digests)
        return Trial(id=monitor.id, items=len(items), changed=changed, preview=preview)

    def _changed(self, place: str, watch: "AnyWatch", digests: dict[str, str]) -> int | None:
        state = baseline.state_of(self._store, place)
        if not state or state.scope != watch.scope or watch.type == "schedule":
            return None
        known = baseline.digests(self._store, state)
        keys = digests.keys() & known if watch.type == "incoming-changes" else {*known, *digests}
        return sum(known.get(key) != digests.get(key) for key in keys)

    def unapproved(self, ids: list[str] | None = None) -> list[Definition]:
        """Returns the monitors to show to the user before `approve`."""
        trust.require_user(self._store, "watch trust")
        found = self._named(ids)
        for monitor in found if ids else ():
            if monitor.problem:
                raise UsageError(f"{monitor.path}: {monitor.problem}")
        return [monitor for monitor in found if monitor.front and not approval.is_approved(monitor)]

    def approve(self, monitors: list[Definition]) -> None:
        """Approves them as they were when `unapproved` read them. Refused to an agent."""
        trust.require_user(self._store, "watch trust")
        for monitor in monitors:
            trust.approve(monitor.place, monitor.digest)
        autostart.notify_runner(self._store)
        autostart.ensure_runner(self._store, self._folder)

    def revoke(self, ids: list[str] | None = None) -> list[Definition]:
        found = [monitor for monitor in self._named(ids) if not monitor.is_users]
        for monitor in found:
            trust.revoke(monitor.place)
        autostart.notify_runner(self._store)
        return found

    def restart(self) -> None:
        """Replaces the runner with one that has this process's environment."""
        store = self._store
        trust.require_user(store, "watch restart")
        old = set(store.signals.listeners(autostart.RUNNER_TOPIC))
        autostart.start_runner(store, autostart.SUCCESSOR)
        deadline = time.monotonic() + 15
        while old & set(store.signals.listeners(autostart.RUNNER_TOPIC)):
            if time.monotonic() > deadline:
                raise BusError("the runner does not make way; run `bus doctor`")
            time.sleep(0.05)
