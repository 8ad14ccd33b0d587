"""`bus work`: takes a queue's jobs, and starts a fresh child for each.

Each child's supervisor sees its job through by itself, so the pool can die at any moment. It only
decides when to start another, and when to stop.
"""

import json
import os
import shutil
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from bus import hosts
from bus.agents import registry
from bus.agents.model import QUEUE_PREFIX, Agent
from bus.errors import BusError, LimitError, StoreError, UsageError
from bus.messages import (
    candidates,
    children,
    finish,
    history,
    holds,
    places,
    planned,
    pools,
    questions,
    receive,
    recovery,
    storage,
    tries,
)
from bus.messages.model import Message
from bus.store.database import Store
from bus.system import interrupts, upgrades
from bus.workers import private, remains, spending
from bus.workers.child import launchers, start
from bus.workers.child.launchers.headless import HeadlessLauncher
from bus.workers.landing import branches, staging
from bus.workers.options import Options, Terms, host_options, require_hooks, resolve
from bus.workers.outages import Outages
from bus.workers.pool_checks import PoolChecks
from bus.workers.pool_children import PoolChildren, Try
from bus.workers.streaks import Streaks
from bus.workers.worked import Worked, account_for
from bus.workers.worktrees import removal

MOST_AT_ONCE = 64
_WAITING_FOR_EACH = 2  # For each place, this many more children may wait.
_POLL_INTERVAL = 2.0
_TIME_TO_SWITCH = 10  # Seconds for which a pool with nothing else to do waits for its branch.
_LEAST_ROOM = 1 << 20  # Bytes. With less, the database's disk counts as full.

Event = dict[str, Any]
"""Its field `event` names the kind. docs/work.md lists the kinds and their fields."""


class Pool:
    def __init__(
        self,
        store: Store,
        parent: Agent,
        session: Agent | None,
        queue: str,
        options: Options,
        on_event: Callable[[Event], None],
    ) -> None:
        self._store, self._parent, self._session = store, parent, session
        self._queue, self._on_event = registry.queue_id(queue), on_event
        self._terms = terms = resolve(store, session, options)
        start.depth_below(store, parent)
        require_hooks(terms.host, terms.folder)
        self._mark = (
            private.digest(terms.check, terms.into, terms.is_reviewed)[:16]
            if terms.is_checked
            else ""
        )
        self._projects = (terms.project or "", "")
        self._own_cap = terms.limits.caps[-1] if options.max_cost or options.max_tokens else None
        self._options = host_options(session, terms, terms.folder)
        self._never_asks = hosts.get(terms.host).permissions.never_asks(self._options, terms.folder)
        self._launcher = launchers.launcher(is_headless=terms.is_headless)
        self._children = PoolChildren(store, terms)
        self._done: list[int] = []
        self._stopped: str | None = None
        self._streaks, self._outages = Streaks(store), Outages(store)
        self._id = self._began = self._waiting_for = self._interrupts = 0
        self._left_edits: int | None = None
        """A job that ended undone in the folder where the next would start."""
        self._is_limited = self._has_stopped_children = self._is_stalled = False
        self._checked_out_at: float | None = None
        self._is_start_checked = self._is_disk_full = False
        self._checks = PoolChecks(
            terms, lambda hint: self._tell("checking", hint=hint), self._look_for_interrupts
        )
        self._wakes, self._wake = os.pipe()
        self._upgrade = upgrades.Upgrade(
            "bus.workers.child.supervisor", lambda words: self._tell("outdated", hint=words)
        )

    @property
    def terms(self) -> Terms:
        return self._terms

    def run(
        self,
        most: int | None,
        *,
        until_empty: bool,
        even_if_failing: bool = False,
        load: Callable[[], Event] | None = None,
    ) -> Worked:
        """`load` fills the queue once the pool has it, and returns the fields of that event."""
        store, terms = self._store, self._terms
        self._is_start_checked = even_if_failing
        with ExitStack() as stack:
            for descriptor in (self._wakes, self._wake):
                stack.callback(os.close, descriptor)
            most = self._places(most)
            with store.write():  # Under this lock no other worker is half-way through a claim.
                registry.queue(store, self._queue)
                if not pools.is_open_to_pool(store, self._queue, terms.project, self._mark):
                    raise pools.refusal(self._queue)
                self._id = places.add_pool(store, most)
                if not pools.terms_of(store, self._queue, terms.project):
                    self._children.adopt(self._queue, self._id)
                self._open_ledger()
                role = pools.role(terms.project, self._mark)
                listener = stack.enter_context(store.signals.listen(self._queue, role))
                if self._never_asks:
                    stack.enter_context(store.signals.listen(self._queue, pools.NEVER_ASKS))
            self._began, generation = store.now, store.generation
            stack.callback(self._launcher.close)
            stack.enter_context(
                interrupts.handled(self._count_interrupt, signal.SIGINT, signal.SIGTERM)
            )
            if self._terms.into:
                self._terms.remarks += filter(None, [branches.bring_up_to_date(self._terms)])
            if load:
                self._tell("loaded", **load())
            if terms.into:
                branches.tip(terms)
                self._note_for_the_review(None)
            self._announce(most)
            self._remove_landed_worktrees()
            while self._step(most, until_empty=until_empty):
                if store.generation != generation or not listener.is_in_place():
                    raise StoreError(
                        "the database was restored or replaced", "start the pool again"
                    )
                pause = (
                    0.1
                    if self._children.closing
                    else 0.5
                    if self._children.running
                    else _POLL_INTERVAL
                )
                listener.wait(pause, also=self._wakes)
            self._children.wait_until_closed()
            self._remove_landed_worktrees()
            tip = self._checks.failed_start
            if not (tip or self._interrupts or self._is_stalled):
                tip = self._checks.of_the_tip()
        worked = account_for(
            store, self._queue, self._projects, self._began, self._done, self._stopped, tip
        )
        failed = tip if tip and not tip["passed"] else None
        self._note_for_the_review(json.dumps({"stopped": worked.stopped, "tip": failed}))
        return worked

    def _note_for_the_review(self, ending: str | None) -> None:
        if (terms := self._terms).into:
            with self._store.write(durable=False) as store:
                place = f"{terms.project}", terms.into, self._queue, f"{terms.source}"
                planned.note_branch(store, *place, ending)

    def _places(self, most: int | None) -> int:
        limit = start.MAX_CHILDREN if self._session else MOST_AT_ONCE
        if most is None:
            return 1 if self._terms.shares_its_check else 3
        if not 1 <= most <= limit:
            raise LimitError(f"--max must be from 1 to {limit}")
        if most > 1 and self._terms.shares_its_check:
            raise UsageError(
                "in one folder, a job would be checked with its neighbours' edits; add --worktree "
                "or --into, or leave out --max"
            )
        return most

    def _open_ledger(self) -> None:
        terms, has_terminal = self._terms, any(map(os.isatty, (0, 1, 2)))
        ledger = private.digest(self._queue, terms.project or terms.folder)
        remark = spending.open_ledger(
            self._store, terms.limits, ledger, self._own_cap, carries=not has_terminal
        )
        terms.remarks += [remark] if remark else []

    def _announce(self, most: int) -> None:
        terms = self._terms
        if not any(registry.tallies(self._store, self._queue).values()):
            terms.remarks.append("no job has been sent to this queue yet")
        is_a_plan = history.not_running(self._store, self._queue, "waiting", self._projects)
        if is_a_plan and terms.has_worktree and not terms.into:
            terms.remarks.append(
                "without --into, a job that comes after another's unmerged work fails"
            )
        others = remains.elsewhere(self._store, self._queue, terms.project)
        terms.remarks += remains.in_words(others)
        self._tell(
            "serving",
            queue=self._queue.removeprefix(QUEUE_PREFIX),
            project=terms.project,
            host=terms.host,
            mode=hosts.get(terms.host).permissions.mode_of(self._options, terms.folder),
            max=most,
            headless=terms.is_headless,
            check=terms.check,
            into=terms.into,
            review=terms.reviewer and terms.reviewer.host,
            hint="; ".join(terms.remarks) or None,
        )

    def _tell(self, event: str, **fields: object) -> None:
        known = {name: value for name, value in fields.items() if value is not None}
        self._on_event({"event": event, "ts": time.time_ns() // 1_000_000, **known})

    def _count_interrupt(self, number: int) -> None:
        """Turns Ctrl-C into a request to stop, and SIGTERM into two."""
        self._interrupts += 1 if number == signal.SIGINT else 2
        os.write(self._wake, b"!")

    def _step(self, most: int, *, until_empty: bool) -> bool:
        """Does all that is due now. Returns False when the pool is to end."""
        self._tell_of_a_full_disk()
        recovery.recover_if_needed(self._store)
        self._collect()
        self._offer_answered_jobs()
        # One that waits in a window keeps its host running. A headless one does not.
        fills_a_batch = self._terms.is_headless and self._terms.into
        bound = most + max(most * _WAITING_FOR_EACH, self._terms.batch if fills_a_batch else 0)
        while self._may_start() and len(self._children.running) < bound and self._start_next():
            pass
        if until_empty and self._waits_for_its_branch():
            return False
        if isinstance(self._launcher, HeadlessLauncher):
            is_needed = self._children.running and not self._stopped
            self._launcher.warm_up() if is_needed else self._launcher.close()
        return bool(self._children.running) or not (
            self._stopped or (until_empty and self._is_empty())
        )

    def _tell_of_a_full_disk(self) -> None:
        """Supervisors wait for room to write, and have no way to say so."""
        folder = os.path.dirname(self._store.path)
        is_full = os.path.isdir(folder) and shutil.disk_usage(folder).free < _LEAST_ROOM
        if is_full and not self._is_disk_full:
            self._tell("waiting", hint=f"the disk that holds {folder} is full; free some space")
        self._is_disk_full = is_full

    def _offer_answered_jobs(self) -> None:
        with self._store.read() as store:
            is_due = questions.answered_jobs(store)
        if is_due:
            with self._store.write() as store:
                questions.offer_answered_jobs(store)

    def _waits_for_its_branch(self) -> bool:
        """Whether all its work waits for a branch that is checked out.

        The pool may then end, since the lander goes on by itself.
        """
        if not self._children.are_all_with_the_lander():
            self._checked_out_at = None
        elif self._checked_out_at is None:
            self._checked_out_at = time.monotonic()
        elif time.monotonic() - self._checked_out_at > _TIME_TO_SWITCH:
            self._checked_out_at = None
            if folder := staging.checked_out_in(self._terms):
                self._is_stalled = True
                self._stop(
                    f"{self._terms.into} is checked out in {folder}; what has been handed in "
                    "lands once that folder is on another branch"
                )
                return True
        return False

    def _may_start(self) -> bool:
        if why := spending.reached(self._store, self._terms.limits.caps):
            self._stop(why)  # Each supervisor stops its own child for this.
        if self._interrupts:
            self._stop("it was interrupted", "children finish their jobs; Ctrl-C again stops them")
        if self._interrupts > 1 and not self._has_stopped_children:
            self._has_stopped_children = True
            self._children.stop_all()
        if self._upgrade.is_news():
            self._tell("outdated", hint="bus was upgraded; start the pool again for the new code")
        is_paused = self._outages.is_for_all or self._streaks.is_pausing
        return not (self._stopped or is_paused or self._upgrade.is_under_way())

    def _stop(self, why: str, hint: str | None = None) -> None:
        if not self._stopped:
            self._stopped = why
            self._tell("stopping", why=why, hint=hint if self._children.running else None)

    def _collect(self) -> None:
        """Takes note of the tries that have ended, and of an outage."""
        ended, limited = self._children.look()
        for job, running in ended:
            self._note_end(job, running)
        self._outages.look(limited)
        if (is_limited := bool(limited)) != self._is_limited:
            self._is_limited = is_limited
            self._tell("limited" if is_limited else "resumed")

    def _note_end(self, job: Message, running: Try) -> None:
        event: str = "put_back" if job.is_unfinished else job.status
        event = {"checking": "held", "parked": "parked"}.get(job.state, event)
        self._tell(event, job=job.id, child=running.child.name, note=job.note, report=job.report)
        if event == "done":
            self._done.append(job.id)
            self._outages.note_success(running.began)
        elif self._terms.shares_its_check and event == "held":
            self._stop(f"#{job.id} may have changed the check, and its edits are in the checkout")
        elif self._terms.shares_its_check and event != "put_back":
            self._left_edits = job.id
        is_unspent = job.status == "new" and job.deliveries <= running.tries_before
        is_unspent &= job.holder is not None  # Else it was parked, and has been answered already.
        candidate = candidates.of(self._store, job.id) if job.status == "new" else None
        why = self._streaks.note(job, is_unspent=is_unspent)
        if candidate and candidate.state == "stalled":
            self._is_stalled = True
            self._stop(f"{job.note}")
        elif why and not spending.reached(self._store, self._terms.limits.caps):
            self._stop(why)
        needs_a_cost = self._terms.command and any(cap.cost_usd for cap in self._terms.limits.caps)
        if needs_a_cost and event == "done" and "cost_usd" not in (job.report or {}):
            self._stop("the agent reports no dollars, so a cost cap cannot hold")

    def _next_job(self) -> int | None:
        """Returns the job to start now, if there is one and a place for it."""
        store, suspects = self._store, self._streaks.suspects
        # A job that has only just come back waits until its last child has been closed.
        busy = {*self._children.running, *self._children.closing}
        limit = len(busy) + len(suspects) + 1
        ids = receive.unread_ids(store, self._queue, limit=limit, projects=self._projects)
        if not (ids and places.is_free(store, self._id)):
            return None
        if others := [job for job in ids if job not in busy and job not in suspects]:
            return others[0]
        if busy:
            return None
        if why := self._streaks.same_error():
            self._stop(why)
            return None
        return min(ids, key=suspects.count)

    def _start_next(self) -> bool:
        store, terms = self._store, self._terms
        with store.read():
            if not self._next_job():
                return False
        if not (self._is_the_start_sound() and self._is_the_folder_sound()):
            return False
        with store.write(durable=False):
            while (number := self._next_job()) and self._never_asks:
                if not holds.screen(store, registry.get(store, self._queue), [number]):
                    break
            if not (
                number and pools.is_open_to_pool(store, self._queue, terms.project, self._mark)
            ):
                return False
            job = storage.get(store, number)
            child = self._children.assign(job, self._parent, self._id)
        try:
            start.start(
                store,
                job,
                child,
                terms,
                session=self._session,
                launcher=self._launcher,
                closes=True,
                is_pooled=True,
            )
        except BusError as error:
            self._undo_start(job, child, error)
        else:
            record = children.of_job(store, job.id)
            place = {"window": record.window, "branch": record.branch} if record else {}
            self._tell("started", job=job.id, child=child.name, subject=job.preview(100), **place)
        return True

    def _is_the_start_sound(self) -> bool:
        """Stops the pool, with nothing spent, if the check fails before any job has begun."""
        terms, was_checked, self._is_start_checked = self._terms, self._is_start_checked, True
        if was_checked or (terms.shares_its_check and self._children.running):
            return True
        passes = self._checks.start_passes()
        if self._checks.failed_start:
            self._stop("the check fails before any job has changed a thing")
        return passes

    def _is_the_folder_sound(self) -> bool:
        """Stops the pool if a job has left edits for which every later one would be blamed."""
        if not (job := self._left_edits):
            return True
        if self._children.closing:
            return False
        self._left_edits = None
        passes = self._checks.folder_passes()
        if not (passes or self._interrupts):
            self._stop(
                f"the check fails in {self._terms.folder}, which has the edits of #{job}; mend or "
                "undo them, or give each job a worktree with --into"
            )
        return passes

    def _look_for_interrupts(self) -> None:
        if self._interrupts:
            raise InterruptedError

    def _undo_start(self, job: Message, child: Agent, error: BusError) -> None:
        with self._store.write() as store:
            now = storage.get(store, job.id)
            if isinstance(error, start.UnmetError):
                finish.fail(store, now, str(error))
            elif now.is_claimed_by(child):
                tries.put_back_free(store, now, str(error))
            start.give_up(store, child)
        self._collect()

    def _is_empty(self) -> bool:
        """Whether no job of the queue is running, or can still become ready."""
        with self._store.read() as store:
            left = history.count_unfinished(store, self._queue, self._projects)
            if not left or receive.unread_ids(store, self._queue, projects=self._projects):
                return not left
            patience = self._terms.remind_after
            if stuck := remains.stuck(store, self._queue, self._projects, patience, self._began):
                left = history.count_unfinished(store, self._queue, self._projects, len(stuck))
            is_empty = left <= len(stuck)
        if not is_empty and left != self._waiting_for:
            hint = f"{left:,} left, which wait for other workers or agents; see `bus jobs`"
            self._tell("waiting", hint=hint)
        self._waiting_for = left
        return is_empty

    def _remove_landed_worktrees(self) -> None:
        """Clears up after supervisors that were killed before they could."""
        if self._terms.root:
            removal.remove_unused(self._terms.root, only_landed=True)
        private.remove_leftovers()
