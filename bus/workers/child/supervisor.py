"""One process for each child: it starts the host, hands its work in, and ends its try.

It acts only on the processes that it started. If it is killed, they end too, and whoever next
looks at the database recovers the job.
"""

import math
import os
import signal
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from bus import launch_records, text
from bus.agents import registry
from bus.drain import failed_turns, frame, job_reminders
from bus.errors import StoreError, for_the_log
from bus.hosts.base import CHILD_VARIABLE
from bus.messages import children, questions, receive
from bus.messages.model import Message
from bus.store.database import Store
from bus.store.migrations import NewerFormatError
from bus.system import environment, strays
from bus.wake import nudge, policy
from bus.workers import private
from bus.workers.child import ending, jobless
from bus.workers.child.assignment import Assignment
from bus.workers.child.attempt import Attempt, OverError, SilentError, StoppedError
from bus.workers.child.handover import Handover
from bus.workers.child.process import HostProcess
from bus.workers.landing import branches
from bus.workers.worktrees import repository, setup

_START_LIMIT = 60  # Seconds until the first prompt.
_MOST_EMPTY_TURNS = 3
_PATIENCE = 10  # Seconds until the person hears that an earlier try still has the worktree.


class Supervisor:
    def __init__(self, store: Store, assignment: Assignment) -> None:
        self._store, self._assignment, self._terms = store, assignment, assignment.terms
        self._attempt = Attempt(store, assignment)
        self._process = HostProcess(self._attempt)
        self._submitted_at = time.monotonic()
        self._has_had_a_prompt = self._has_made_the_branch = False
        self._empty_turns = 0

    def run(self) -> None:
        attempt = self._attempt
        self._handle_signals()
        with ExitStack() as held:
            held.callback(attempt.stop_listening)
            with self._store.write():
                if not attempt.refresh():
                    return  # Its caller was killed first, and the name may be another child's.
                registry.stand_in(self._store, attempt.child)
            self._handover = Handover(attempt, self._is_at_rest)
            must_close = False
            try:
                self._work(held)
            except Exception as error:
                if not isinstance(error, OverError):
                    attempt.log(error)
                    error = OverError(f"its supervisor failed: {for_the_log(error)}")
                assert isinstance(error, OverError)
                # Nobody can take a headless child over, and it must not work beside the next try.
                works_on = self._terms.is_headless and attempt.child.activity != "idle"
                is_stuck = works_on or isinstance(error, SilentError)
                must_close = error.is_free or self._process.is_hung_up or is_stuck
                if must_close and not self._process.has_moved():
                    self._process.remember_the_screen()
                    self._process.close()
                self._end_try(error)
            closes = self._assignment.closes or not self._has_had_a_prompt
            ending.close_or_leave(attempt, self._process, closes=closes, at_once=must_close)
            self._handover.tell_of_lost_stashes()
            ending.tidy_worktree(attempt, self._process)

    def _handle_signals(self) -> None:
        def on_hang_up(*_: object) -> None:
            self._process.is_hung_up = True
            self._attempt.wake()

        def on_termination(*_: object) -> None:
            self._process.is_hung_up = True
            self._attempt.signal = StoppedError(
                f"the supervisor of {self._assignment.name} was ended"
            )
            self._attempt.wake()

        signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C in the pane is for the host.
        signal.signal(signal.SIGHUP, on_hang_up)
        signal.signal(signal.SIGTERM, on_termination)

    def _work(self, held: ExitStack) -> None:
        """Returns when the job needs its child no more. Else raises `OverError`."""
        attempt, assignment, handover = self._attempt, self._assignment, self._handover
        held.enter_context(private.hold(attempt.folder))
        self._terms.limits.save(attempt.folder)
        if worktree := assignment.worktree:
            tell_at = time.monotonic() + _PATIENCE
            while not (lock := worktree.lock()):  # An earlier try's processes are still ending.
                attempt.pause(0.1)
                if time.monotonic() > tell_at:
                    attempt.tell(frame.worktree_in_use(attempt.job, worktree.folder), "in use")
                    tell_at = math.inf
            attempt.locks.append(held.enter_context(lock).fileno())
            if self._terms.into and not repository.tip(worktree.root, self._terms.into):
                self._has_made_the_branch = branches.tip(self._terms) == worktree.base
        # An earlier supervisor may have been killed.
        if assignment.is_pooled and attempt.job.read_at:
            strays.end({CHILD_VARIABLE: assignment.agent_id})
        try:
            if handover.begin():
                return
        except setup.SetupError as error:
            raise attempt.never_started(str(error)) from None
        self._process.start(self._brief(), assignment.session_id)
        while True:
            attempt.pause(0.25 if attempt.child.awaits_brief else 1)
            try:
                if self._step():
                    return
            except StoreError as error:  # If this process ended, the child's work would too.
                attempt.log(error)
                if isinstance(error, NewerFormatError) and self._process.has_exited():
                    return

    def _brief(self) -> str:
        terms, assignment = self._terms, self._assignment
        if assignment.reviews:
            return nudge.REVIEW_PROMPT
        return nudge.first_prompt(
            terms.check,
            has_worktree=bool(assignment.worktree),
            lands=bool(terms.into),
            is_continuing=assignment.is_continuing and not assignment.session_id,
            names_checkout=f"{terms.root}/" in self._attempt.job.body,
        )

    def _exited_early(self) -> OverError:
        """A pool stops if that happens to job after job."""
        how = self._process.how_it_ended()
        if self._process.status and not self._process.is_hung_up:
            with self._store.write(durable=False) as store:
                children.update(store, self._assignment.job, error=f"its child {how}")
        return OverError(f"{self._attempt.child.name} {how} before reporting")

    def _step(self) -> bool:
        """Acts on the last look. Returns whether the job needs its child no more."""
        attempt = self._attempt
        child, is_submitted = attempt.child, attempt.job.state == "checking"
        self._has_had_a_prompt |= not child.awaits_brief or is_submitted
        self._process.end_if_hung_up()
        has_exited = self._process.has_exited()
        if has_exited and self._has_changed():
            return False  # Its last hooks ran after that look.
        if not is_submitted:
            self._submitted_at = time.monotonic()
        elif has_exited or attempt.hangs_after_its_reply or self._has_ended_its_turn():
            time.sleep(0 if has_exited else attempt.meter.lag)
            if self._terms.is_headless or attempt.hangs_after_its_reply:
                attempt.hangs_after_its_reply = False
                self._note_end_of_turn()
                self._process.close()  # A server that it has left could answer its own check.
            return self._handover.run()
        if self._assignment.is_pooled and not is_submitted and self._parks_for_a_question():
            return True
        if is_submitted or not has_exited:
            if not self._has_had_a_prompt:
                self._require_a_start()
                jobless.let_keys_wake(self._store, self._assignment)
            elif child.awaits_brief and not is_submitted:
                self._require_a_later_start()
        elif self._terms.is_headless and self._has_had_a_prompt:
            self._between_turns()
        elif self._has_had_a_prompt:
            raise self._exited_early()
        else:
            is_hookless = self._terms.is_headless and self._process.status == 0
            advice = ", and its hooks never ran; check `bus doctor`" if is_hookless else ""
            raise attempt.never_started(f"it {self._process.how_it_ended()}{advice}")
        return False

    def _parks_for_a_question(self) -> bool:
        """Parks the job if its child has asked something, and ended its turn. Returns if it did."""
        attempt, store = self._attempt, self._store

        def asked() -> list[Message]:
            child, job = attempt.child, attempt.job
            is_idle = child.activity == "idle" and not (child.limited_since or child.awaits_brief)
            if not is_idle or job.state != "working" or receive.is_attended(store, child, job):
                return []
            return (
                []
                if policy.reason_to_wake(store, child)
                else questions.unanswered(store, job, child)
            )

        if self._terms.is_headless and not self._process.has_exited():
            return False  # It writes its figures as it exits.
        with store.read():
            if not asked():
                return False
        attempt.count(is_last=True)
        self._handover.measure()
        with store.write():
            attempt.require_job()
            if found := asked():
                questions.park(store, attempt.job, found)
        return bool(found)

    def _has_changed(self) -> bool:
        attempt = self._attempt
        before = attempt.child, attempt.job.state
        with self._store.read():
            attempt.require_job()
        if has_changed := before != (attempt.child, attempt.job.state):
            attempt.wake()
        return has_changed

    def _has_ended_its_turn(self) -> bool:
        child, waited = self._attempt.child, time.monotonic() - self._submitted_at
        is_idle = child.activity == "idle" or bool(policy.stalled_job(self._store, child))
        if self._terms.is_headless:  # It is about to exit, and only then writes all its figures.
            is_idle = is_idle and self._store.now - child.activity_at > 5000 and waited > 5
        return is_idle or (waited > ending.GRACE and not self._terms.needs_a_lander)

    def _is_at_rest(self) -> bool:
        """Whether no turn is running, once its work has been handed in."""
        self._process.end_if_hung_up()
        return self._process.has_exited() or self._has_ended_its_turn()

    def _require_a_start(self) -> None:
        attempt = self._attempt
        screen = "" if self._terms.is_headless else self._process.recent_output()
        if reason := attempt.host.launching.blocking_dialog(screen):
            raise attempt.never_started(
                f"it is stuck at a dialog: {reason} ({self._assignment.original_folder})"
            )
        if time.monotonic() - self._process.started_at > _START_LIMIT:
            output = " ".join(self._process.recent_output().split())[-400:]
            shown = f". Its output ends: {text.line(output, 400)}" if output else ""
            raise attempt.never_started(
                f"it took no prompt in {_START_LIMIT} s; start {attempt.host.title} in "
                f"{self._assignment.original_folder} to see why, or run `bus doctor`{shown}"
            )

    def _require_a_later_start(self) -> None:
        """Ends the try if a headless host hangs before a turn's prompt, where no reminder gets in.

        It has longer than at its first start, since it may have a long conversation to load.
        """
        limit = max(self._terms.remind_after, 1000 * _START_LIMIT)
        if time.monotonic() - self._process.started_at > limit / 1000:
            name, waited = self._attempt.child.name, text.span(limit)
            raise SilentError(f"{name} could not be continued: it took no prompt in {waited}")

    def _note_end_of_turn(self) -> None:
        """Ends a headless child's process, and stands for it until its next turn."""
        self._process.end()
        child = self._attempt.child
        if child.pid != os.getpid() or child.awaits_brief:
            with self._store.write(durable=False) as store:
                registry.stand_in(store, child, activity="idle", turn=None, awaits_brief=0)

    def _between_turns(self) -> None:
        """Starts a headless child's next turn, when there is a reason for one."""
        attempt, store = self._attempt, self._store
        child = attempt.child
        if child.activity != "idle":
            host = attempt.host
            if not (
                failure := host.transcript.silent_failure(child)
                or host.launching.failure_of_run(attempt.folder)
            ):
                raise self._exited_early()
            with store.write():
                failed_turns.record(store, child, failure)
        elif child.awaits_brief:
            self._empty_turns += 1
            if self._empty_turns >= _MOST_EMPTY_TURNS:
                raise OverError(
                    f"{child.name} could not be continued: it {self._process.how_it_ended()}"
                )
        elif child.pid != os.getpid():
            self._empty_turns = 0
        self._note_end_of_turn()
        with store.write(durable=False):
            attempt.require_job()
            child = attempt.child
            if not (child.limited_since or policy.reason_to_wake(store, child)):
                job_reminders.remind(store, child)
            if is_due := policy.reason_to_wake(store, child):
                record = launch_records.find(store, child)  # A row could name any conversation.
                is_kept = record and attempt.host.launching.can_continue(record.session_id)
                session_id = record.session_id if record and is_kept else None
                registry.update(store, child, awaits_brief=1, session_id=session_id)
        if is_due:
            self._process.start(nudge.WORDS if session_id else self._brief(), session_id)

    def _end_try(self, over: OverError) -> None:
        attempt, process = self._attempt, self._process
        process.remember_the_screen()
        while True:
            try:
                with self._store.read():
                    is_own = attempt.refresh()
                if is_own and not self._discard_unused_worktree():
                    self._handover.measure()
                attempt.count(is_last=is_own or not attempt.is_handed_in)
                return ending.settle_job(attempt, over)
            except StoreError as error:
                attempt.log(error)
                if process.is_hung_up or process.has_exited():
                    return None
                attempt.sleep()

    def _discard_unused_worktree(self) -> bool:
        return not self._has_had_a_prompt and ending.discard_new_worktree(
            self._attempt, self._process, with_branch=self._has_made_the_branch
        )


def main(fifo: str | None = None) -> None:
    if fifo:
        signal.alarm(60)  # Its caller may have been killed before it could open the other end.
    data = Path(fifo).read_bytes() if fifo else sys.stdin.buffer.read()
    signal.alarm(0)
    if data:
        assignment = Assignment.decode(data)
        # The host's files are found by the caller's variables, which tmux does not pass on.
        os.environ.update(environment.for_no_pane(assignment.env))
        with Store(assignment.database) as store:
            if assignment.job:
                Supervisor(store, assignment).run()
            else:
                jobless.run(store, assignment)
