"""Brings a queue into line with its plan. Running the same plan again is how to go on with it."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from bus import text
from bus.agents import registry
from bus.agents.model import SYSTEM, Agent
from bus.errors import BusError, RefusedError, UsageError
from bus.messages import children, dependencies, planned, plans, reports, retrying, states, storage
from bus.messages.model import Draft, Message
from bus.store.database import Store
from bus.system import git
from bus.workers import private
from bus.workers.landing import branches
from bus.workers.landing.terms import LandingTerms
from bus.workers.plans import order
from bus.workers.plans.model import Item, Plan
from bus.workers.worktrees import repository


@dataclass
class Loaded:
    """What loading the plan does, by key."""

    steps: list[order.Step] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """They are ticked, or done."""
    changed: list[str] = field(default_factory=list)
    """They are done or running, though their text has changed since."""
    kept_out: list[str] = field(default_factory=list)
    """The person has rejected or denied them, or one that they name."""
    added: list[str] = field(default_factory=list)
    retried: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    is_another_plan: bool = False
    """No job of the plan that the queue had is in it any more."""

    def as_json(self) -> dict[str, Any]:
        jobs = [
            {"key": key, "subject": item.subject if item else "(a join)", "after": after}
            for item, key, after in self.steps
        ]
        return {"jobs": jobs} | {k: v for k, v in vars(self).items() if k != "steps"}


class Loader:
    def __init__(
        self, store: Store, plan: Plan, queue: str, terms: LandingTerms, project: str | None
    ) -> None:
        self._store, self._plan, self._queue = store, plan, queue
        self._terms, self._project = terms, project
        self._rows: dict[str, planned.Row] = {}
        self._jobs: dict[str, Message] = {}
        self._displaced: list[Message] = []
        self._is_another_plan = False

    def _read(self) -> None:
        """Finds each item's row: by its title, since jobs get renumbered, or else by its key."""
        store, items = self._store, self._plan.items
        rows = planned.of_queue(store, self._project, self._queue)
        jobs = {job.id: job for job in storage.get_all(store, [r.job for r in rows], bare=True)}
        by_key, titles = {row.key: row for row in rows}, {i.key: _title(i) for i in items}
        found = {key: row for key, row in by_key.items() if titles.get(key) == row.title}
        spare: dict[str, list[planned.Row]] = {}
        for row in (row for row in reversed(rows) if row.key not in found):
            spare.setdefault(row.title, []).append(row)
        for key, title in titles.items():
            if key not in found and spare.get(title):
                found[key] = spare[title].pop()
        self._is_another_plan = bool(rows and not found)
        for row in (row for each in spare.values() for row in each if found):
            found.setdefault(row.key, row)
        kept = {row.job for row in found.values()}
        self._displaced = [job for job in jobs.values() if job.id not in kept]
        self._rows = found
        self._jobs = {key: jobs[row.job] for key, row in found.items() if row.job in jobs}

    def preview(self, again: Collection[str]) -> Loaded:
        """Says what `load` would do. Refuses if a job would be skipped that may not be done."""
        keys = {item.key for item in self._plan.items}
        if unknown := {*again} - keys - {"all"}:
            raise UsageError(f"the plan has no job {min(unknown)!r}; `--dry-run` lists its keys")
        with self._store.read():
            self._read()
        loaded = self._sort(again)
        skipped = {*loaded.skipped}
        self._require_their_work(
            [i for i in self._plan.items if i.key in skipped and not i.is_ticked]
        )
        return loaded

    def _sort(self, again: Collection[str]) -> Loaded:
        loaded, out = Loaded(is_another_plan=self._is_another_plan), set()
        for item in self._plan.items:
            row, job = self._rows.get(item.key), self._jobs.get(item.key)
            has_ended = row and not (job and job.is_unfinished)
            if item.is_ticked:
                loaded.skipped.append(item.key)
            elif row and job and "rejected" in (job.report or {}):
                is_wanted = item.key in again or row.title != _title(item)
                loaded.retried += [item.key] * is_wanted
                out |= set() if is_wanted else {item.key}
            elif has_ended and (item.key in again or "all" in again):
                loaded.retried.append(item.key)
            elif row and (not job or job.status == "done"):
                loaded.skipped.append(item.key)
                loaded.changed += [item.key] if row.own_text != _own(item) else []
            elif not (row and job):
                loaded.added.append(item.key)
            elif has_ended:
                loaded.retried.append(item.key)
            elif _is_running(job):
                loaded.changed += [item.key] if row.own_text != _own(item) else []
            elif row.own_text != _own(item) or (
                row.whole_text != _whole(item) and not self._has_started(job)
            ):
                loaded.updated.append(item.key)
        for each, key, _ in order.steps(self._plan.items, {*loaded.skipped}) if out else ():
            out |= {key} if each and not out.isdisjoint(each.names) else set()
        loaded.kept_out = [item.key for item in self._plan.items if item.key in out]
        for keys in (loaded.added, loaded.retried, loaded.updated):
            keys[:] = [key for key in keys if key not in out]
        loaded.steps = order.steps(self._plan.items, {*loaded.skipped, *out})
        wanted = {key for _, key, _ in loaded.steps}
        loaded.removed = [
            key
            for key, job in self._jobs.items()
            if key not in wanted and job.queue and job.is_unfinished and not _is_running(job)
        ]
        return loaded

    def _has_started(self, job: Message) -> bool:
        return job.status != "new" or children.of_job(self._store, job.id) is not None

    def _require_their_work(self, done: list[Item]) -> None:
        terms, doubts = self._terms, dict[str, list[str]]()
        root, into = f"{terms.root}", f"{terms.into}"
        tip = done and (repository.tip(root, into) or branches.first_tip(terms))
        there = {*git.run(root, "rev-list", "--max-count=20000", tip).split()} if tip else set()
        for item in done:
            job = self._jobs.get(item.key)
            report = (job and job.report) or {}
            commit = f"{report.get('landed') or ''}"
            if not job:
                why = "`bus gc` has removed the record of"
            elif self._rows[item.key].title != _title(item):
                why = "other work was done under the label of"
            elif commit and commit not in there and not self._is_merged(commit, f"{tip}", report):
                why = f"{into} lacks the work that was done for"
            else:
                continue
            doubts.setdefault(why, []).append(item.key)
        if keys := [key for each in doubts.values() for key in each]:
            causes = [f"{why} {text.line(', '.join(each), 200)}" for why, each in doubts.items()]
            listed = "all" if len(keys) == len(done) else text.line(",".join(keys), 500)
            raise RefusedError(
                f"{'; '.join(causes)}; add `--again {listed}` to run that again, or tick it in the "
                "plan to skip it"
            )

    def _is_merged(self, commit: str, tip: str, report: dict[str, Any]) -> bool:
        root = f"{self._terms.root}"
        is_kept = commit.isalnum() and repository.commit(root, commit)
        places = {tip, branches.first_tip(self._terms)} if is_kept else ()
        return any(branches.has_work_of(root, p, commit, f"{report.get('into')}") for p in places)

    def load(self, sender: Agent, again: Collection[str]) -> Loaded:
        self.preview(again)
        with self._store.write() as store:
            self._read()
            loaded, queue = self._sort(again), registry.queue(store, self._queue)
            registry.note_if_empty(store, queue)
            planned.forget(store, self._project, self._queue)
            now: dict[str, Message] = {}
            for item, key, after in loaded.steps:
                try:
                    now[key] = self._bring(sender, queue, item, key, [now[each] for each in after])
                except BusError as error:
                    raise type(error)(f"the job {key}: {error}") from None
            self._record(now)
            storage.check_room(store, queue)
        return loaded

    def _record(self, now: dict[str, Message]) -> None:
        """Writes the plan's rows anew, and ends the jobs that it no longer wants."""
        store, items = self._store, {item.key: item for item in self._plan.items}
        for key in now.keys() | (self._rows.keys() & items.keys()):
            item, old = items.get(key), self._rows.get(key)
            row = old and old.but(key=key)
            if not row or (key in now and now[key].id != row.job):
                texts = (_title(item), _own(item), _whole(item)) if item else ("", "", "")
                digests = dict(zip(("title", "own_text", "whole_text"), texts, strict=True))
                row = planned.Row(key=key, job=now[key].id, redo=self._redo(key), **digests)
            row.names = json.dumps(item.names if item else [])
            planned.add(store, self._project, self._queue, row)
        kept = {job.id for job in now.values()}
        earlier = [job for job in (*self._jobs.values(), *self._displaced) if job.id not in kept]
        unwanted = [job.id for job in earlier if not _is_running(job)]
        dependencies.forget(store, unwanted)
        states.end(store, unwanted, "cancelled", note="replaced as its plan changed", tells=False)
        gone = [job for key, job in self._jobs.items() if key not in items or items[key].is_ticked]
        for job in (job for job in (*gone, *self._displaced) if job.status == "failed"):
            reports.update(store, job.id, dropped=True)

    def _redo(self, key: str) -> str:
        """Returns what `bus reject --redo` has added to the job, until that has been done."""
        job = self._jobs.get(key)
        return self._rows[key].redo if job and job.status != "done" else ""

    def _bring(
        self, sender: Agent, queue: Agent, item: Item | None, key: str, needs: list[Message]
    ) -> Message:
        """Returns the job that stands for the step from now on."""
        store, old, row = self._store, self._jobs.get(key), self._rows.get(key)
        whole = _whole(item) if item else ""
        if old and row and old.is_unfinished:
            is_same = row.whole_text == whole and {*dependencies.of(store, old.id)} == {
                need.id for need in needs
            }
            goes_on = self._has_started(old) and item and row.own_text == _own(item)
            if is_same or goes_on or _is_running(old):
                return old
        draft = Draft(body=f"It waits for the jobs {key}.", kind="delegate")
        if item:
            body = item.body + self._redo(key)
            draft = Draft(body=body, subject=item.subject, queue=queue.name, **item.fields)
        storage.check(draft)
        draft.project, draft.after = self._project, [need.id for need in needs]
        recipient = queue if item else registry.get(store, SYSTEM)
        job = storage.insert(store, sender.agent_id, recipient, draft, about=old)
        if old:
            retrying.note_retry(store, old.id, job)
        plans.make_wait(store, job, needs)
        return storage.get(store, job, bare=True)


def _is_running(job: Message) -> bool:
    return job.status == "claimed" and not job.is_parked


def _title(item: Item) -> str:
    return private.digest(re.findall(r"\w+", item.title.casefold()))


def _own(item: Item) -> str:
    """Ticking a step, or wrapping a line, changes nothing."""
    return private.digest(item.own_text.casefold().replace("[x]", "[ ]").split())


def _whole(item: Item) -> str:
    return private.digest(item.subject, item.body, item.fields)
