"""One process for each child: it starts the host, hands its work in, and ends its try.

It acts only on the processes that it started. If it is killed, they end too, and whoever next
looks at the database recovers the job.
"""

import math
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from bus import launch_records, text
from bus.agents import registry
from bus.drain import failed_turns, frame, job_reminders
from bus.errors import BusError, StoreError, for_the_log
from bus.hosts.base import CHILD_VARIABLE
from bus.messages import children, finish, job_rules, questions, receive, recovery, tries
from bus.messages.model import Message
from bus.store.database import Store
from bus.store.migrations import NewerFormatError
from bus.system import environment, processes, strays
from bus.wake import nudge, policy
from bus.workers import private
from bus.workers.child import jobless, launchers
from bus.workers.child.assignment import Assignment
from bus.workers.child.attempt import Attempt, OverError, SilentError, StoppedError
from bus.workers.child.handover import Handover
from bus.workers.landing import branches
from bus.workers.worktrees import removal, repository, setup
from bus.workers.worktrees import worktree as worktrees

_START_LIMIT = 60  # Seconds until the first prompt.
_GRACE = 15  # Seconds that a child which has finished has to end its turn.
_MOST_EMPTY_TURNS = 3
_PATIENCE = 10  # Seconds until the person hears that an earlier try still has the worktree.


class Supervisor:
    def __init__(self, store: Store, assignment: Assignment) -> None:
        self._store, self._assignment, self._terms = store, assignment, assignment.terms
        self._attempt = Attempt(store, assignment)
        self._place = launchers.own_place(is_headless=self._terms.is_headless)
        self._host: subprocess.Popen[bytes] | None = None
        self._started_at = store.now
        self._turn_began = self._submitted_at = time.monotonic()
        self._has_had_a_prompt = self._is_hung_up = self._has_made_the_branch = False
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
                must_close = error.is_free or self._is_hung_up or is_stuck
                if must_close and not self._has_moved():
                    self._remember_the_screen()
                    self._close()
                self._end_try(error)
            self._see_it_out(must_close=must_close)
            self._tidy_worktree()

    def _handle_signals(self) -> None:
        def on_hang_up(*_: object) -> None:
            self._is_hung_up = True
            self._attempt.wake()

        def on_termination(*_: object) -> None:
            self._is_hung_up = True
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
            raise self._never_started(str(error)) from None
        self._start_host(self._brief(), assignment.session_id)
        while True:
            attempt.pause(0.25 if attempt.child.awaits_brief else 1)
            try:
                if self._step():
                    return
            except StoreError as error:  # If this process ended, the child's work would too.
                attempt.log(error)
                if isinstance(error, NewerFormatError) and self._has_exited():
                    return

    def _brief(self) -> str:
        terms, assignment = self._terms, self._assignment
        if assignment.reviews:
            return nudge.REVIEW_PROMPT
        is_a_retry = assignment.is_continuing and not assignment.session_id
        return nudge.first_prompt(
            terms.check, bool(assignment.worktree), bool(terms.into), is_a_retry
        )

    def _start_host(self, prompt: str, session_id: str | None = None) -> None:
        attempt, assignment = self._attempt, self._assignment
        command = attempt.host.launching.command(assignment.launch(prompt, session_id))
        env = assignment.host_variables() | attempt.meter.variables()
        env |= attempt.host.launching.trust_variables(
            assignment.original_folder, assignment.folder, attempt.folder
        )
        try:
            self._host = self._place.run(
                command, assignment.folder, env, attempt.folder, attempt.locks
            )
        except OSError as error:
            why = f"could not run `{command[0]}` ({error.strerror}); install it on PATH"
            raise self._never_started(f"it {why}") from None
        self._turn_began = time.monotonic()
        attempt.wake_on_exit(self._host)

    def _never_started(self, why: str) -> OverError:
        return OverError(f"{self._assignment.name} never started: {why}", is_free=True)

    def _exited_early(self) -> OverError:
        """A pool stops if that happens to job after job."""
        how = self._how_it_ended()
        if self._host and self._host.returncode and not self._is_hung_up:
            with self._store.write(durable=False) as store:
                children.update(store, self._assignment.job, error=f"its child {how}")
        return OverError(f"{self._attempt.child.name} {how} before reporting")

    def _step(self) -> bool:
        """Acts on the last look. Returns whether the job needs its child no more."""
        attempt = self._attempt
        child, is_submitted = attempt.child, attempt.job.state == "checking"
        self._has_had_a_prompt |= not child.awaits_brief or is_submitted
        if self._is_hung_up and not self._has_moved():
            self._place.end()
        has_exited = self._has_exited()
        if has_exited and self._has_changed():
            return False  # Its last hooks ran after that look.
        if not is_submitted:
            self._submitted_at = time.monotonic()
        elif has_exited or attempt.hangs_after_its_reply or self._has_ended_its_turn():
            time.sleep(0 if has_exited else attempt.meter.lag)
            if self._terms.is_headless or attempt.hangs_after_its_reply:
                attempt.hangs_after_its_reply = False
                self._note_end_of_turn()
                self._close()  # A server that it has left could answer its own check.
            return self._handover.run()
        if self._assignment.is_pooled and not is_submitted and self._parks_for_a_question():
            return True
        if is_submitted or not has_exited:
            if not self._has_had_a_prompt:
                self._require_a_start()
                jobless.let_keys_wake(self._store, self._assignment)
        elif self._terms.is_headless and self._has_had_a_prompt:
            self._between_turns()
        elif self._has_had_a_prompt:
            raise self._exited_early()
        else:
            is_hookless = self._terms.is_headless and self._host and self._host.returncode == 0
            advice = ", and its hooks never ran; check `bus doctor`" if is_hookless else ""
            raise self._never_started(f"it {self._how_it_ended()}{advice}")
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

        if self._terms.is_headless and not self._has_exited():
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

    def _close(self) -> None:
        """Ends the host and all that it has started, and reports what lives on."""
        attempt, worktree = self._attempt, self._assignment.worktree
        is_running = self._host and self._host.poll() is None
        started = strays.below(self._host.pid) if self._host and is_running else []
        self._place.end()
        left = strays.end({CHILD_VARIABLE: self._assignment.agent_id}, started)
        if worktree and self._host:
            left += strays.orphans_in(worktree.folder, self._started_at / 1000 - 1)
        if left:
            with suppress(StoreError):
                attempt.report(left_running=sorted({*left})[:20])

    def _has_changed(self) -> bool:
        attempt = self._attempt
        before = attempt.child, attempt.job.state
        with self._store.read():
            attempt.require_job()
        if has_changed := before != (attempt.child, attempt.job.state):
            attempt.wake()
        return has_changed

    def _has_moved(self) -> bool:
        """Whether its host has moved the conversation to a process outside any pane."""
        child = self._attempt.child
        is_elsewhere = not (child.pane or child.awaits_brief or self._terms.is_headless)
        return bool(is_elsewhere and child.pid and processes.is_running(child.pid, child.process))

    def _has_exited(self) -> bool:
        child = self._attempt.child
        if self._host is None or self._host.poll() is not None:
            return not self._has_moved()
        if self._terms.is_headless or registry.is_running(child):
            return False
        with suppress(subprocess.TimeoutExpired):
            self._host.wait(2)  # It may be a wrapper, which is about to pass on the exit status.
        return True

    def _how_it_ended(self) -> str:
        status = self._host.poll() if self._host else None
        if self._is_hung_up or status is None:
            return "was closed"
        return f"crashed (signal {-status})" if status < 0 else f"exited with status {status}"

    def _has_ended_its_turn(self) -> bool:
        child, waited = self._attempt.child, time.monotonic() - self._submitted_at
        is_idle = child.activity == "idle" or bool(policy.stalled_job(self._store, child))
        if self._terms.is_headless:  # It is about to exit, and only then writes all its figures.
            is_idle = is_idle and self._store.now - child.activity_at > 5000 and waited > 5
        return is_idle or (waited > _GRACE and not self._terms.needs_a_lander)

    def _is_at_rest(self) -> bool:
        """Whether no turn is running, once its work has been handed in."""
        if self._is_hung_up and not self._has_moved():
            self._place.end()
        return self._has_exited() or self._has_ended_its_turn()

    def _require_a_start(self) -> None:
        attempt = self._attempt
        screen = "" if self._terms.is_headless else self._place.recent_output()
        if reason := attempt.host.launching.blocking_dialog(screen):
            raise self._never_started(
                f"it is stuck at a dialog: {reason} ({self._assignment.original_folder})"
            )
        if time.monotonic() - self._turn_began > _START_LIMIT:
            output = " ".join(self._place.recent_output().split())[-400:]
            shown = f". Its output ends: {text.line(output, 400)}" if output else ""
            raise self._never_started(
                f"it took no prompt in {_START_LIMIT} s; start {attempt.host.title} in "
                f"{self._assignment.original_folder} to see why, or run `bus doctor`{shown}"
            )

    def _note_end_of_turn(self) -> None:
        """Ends a headless child's process, and stands for it until its next turn."""
        self._place.end()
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
                raise OverError(f"{child.name} could not be continued: it {self._how_it_ended()}")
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
            self._start_host(nudge.WORDS if session_id else self._brief(), session_id)

    def _remember_the_screen(self) -> None:
        """Keeps what the host shows as the child's last words, unless its turn ended with some."""
        attempt, screen = self._attempt, self._place.recent_output()
        with suppress(StoreError), self._store.write(durable=False) as store:
            is_own = attempt.refresh()
            child = attempt.child
            if is_own and screen and not (child.last_words and child.activity == "idle"):
                registry.update(store, child, last_words=screen)

    def _end_try(self, over: OverError) -> None:
        attempt, why = self._attempt, str(over)
        self._remember_the_screen()
        while True:
            try:
                with self._store.read():
                    is_own = attempt.refresh()
                if is_own and not self._discard_unused_worktree():
                    self._handover.measure()
                attempt.count(is_last=is_own or not attempt.is_handed_in)
                with self._store.write() as store:
                    if attempt.refresh():
                        job = attempt.job
                        remedy = "fail" if over.is_final else job_rules.of(store, job).on_death
                        if over.is_free and remedy == "put_back":
                            tries.put_back_free(store, job, why)
                        elif job.status == "new" or remedy == "fail":
                            finish.fail(store, job, why, last_words=attempt.child.last_words)
                        elif job.state == "assigned" and self._assignment.is_continuing:
                            # No child has seen it, but the trouble may be in its own worktree.
                            tries.put_back(store, job, why, is_seen=True)
                        else:
                            tries.put_back(store, job, why)
                return
            except StoreError as error:
                attempt.log(error)
                if self._is_hung_up or self._has_exited():
                    return
                attempt.sleep()

    def _discard_unused_worktree(self) -> bool:
        """Removes the worktree of a child that never had a prompt. Returns whether it did."""
        worktree = self._assignment.worktree
        if not worktree or self._has_had_a_prompt or self._assignment.is_continuing:
            return False
        if self._host:  # Its hooks may not run, while it works all the same.
            self._place.end()
            if not removal.is_merged_into(worktree, worktree.base):
                return False
        worktree.remove()
        if self._has_made_the_branch:
            repository.remove_if_at(worktree.root, f"{worktree.into}", worktree.base)
        self._assignment.worktree = None
        with self._store.write() as store:
            children.update(store, self._assignment.job, worktree=None, branch=None)
        return True

    def _see_it_out(self, *, must_close: bool) -> None:
        """Closes the child, or leaves its session to the person and waits for them to close it."""
        attempt = self._attempt
        give_up = time.monotonic() + _GRACE
        is_ours = must_close or self._assignment.closes or not self._has_had_a_prompt
        while is_ours and not (must_close or self._has_exited() or self._is_hung_up):
            with suppress(StoreError), self._store.read():
                attempt.refresh()
            if self._is_attended() or self._is_interrupted():
                is_ours = False  # A person has taken it over.
            elif attempt.child.activity == "idle" or time.monotonic() > give_up:
                break
            else:
                attempt.sleep()
        if self._host and not (is_ours or self._is_hung_up):
            host = self._host
            attempt.stop_listening()
            signal.signal(signal.SIGHUP, lambda *_: host.send_signal(signal.SIGHUP))
            signal.signal(signal.SIGTERM, lambda *_: host.terminate())
            host.wait()
        is_left_to_the_person = not (is_ours or self._is_hung_up) or self._has_moved()
        self._place.end() if is_left_to_the_person else self._close()
        with suppress(BusError), self._store.write() as store:
            attempt.refresh()
            child, latest = attempt.child, children.of_agent(store, attempt.child.agent_id)
            is_reused = latest is not None and latest.job != self._assignment.job
            is_ours = child.pid == os.getpid() or not (is_reused or self._has_moved())
            if child.is_live and is_ours:
                recovery.mark_dead(store, child, "was closed")

    def _is_attended(self) -> bool:
        return self._attempt.child.prompted_at >= self._started_at

    def _is_interrupted(self) -> bool:
        child = self._attempt.child
        if self._terms.is_headless or child.activity == "idle":
            return False
        host = self._attempt.host
        return bool(host.is_idle(child)) and not host.transcript.silent_failure(child)

    def _tidy_worktree(self) -> None:
        """Removes the worktree once its child has exited and all of its work has landed."""
        old = self._assignment.worktree
        worktree = old and self._attempt.locks and worktrees.find(old.root, old.folder)
        if worktree and self._assignment.reviews:  # Its edits count for nothing.
            os.chdir("/")
            worktree.remove()
        elif worktree and worktree.landed and not self._has_moved():
            os.chdir("/")
            if paths := removal.remove_if_landed(worktree):
                with suppress(StoreError):
                    self._attempt.report(kept={"folder": worktree.folder, "paths": paths[:100]})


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
