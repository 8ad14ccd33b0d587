"""One try at a job, as its supervisor sees it: whose the job is, what it costs, and its clock.

The supervisor does all its waiting in `pause`, which checks these each time.
"""

import os
import subprocess
import threading
import time
from contextlib import ExitStack, suppress

from bus import hosts, launch_records, text
from bus.agents import registry
from bus.agents.model import Agent
from bus.drain import failed_turns, frame, job_reminders
from bus.errors import NotFoundError, StoreError, for_the_log
from bus.kinds import Place
from bus.messages import (
    children,
    delivery,
    job_rules,
    places,
    questions,
    receive,
    recovery,
    reports,
    states,
    storage,
)
from bus.messages.model import Message
from bus.store import error_log
from bus.store.database import Store
from bus.wake import policy
from bus.workers import private, spending
from bus.workers.child.assignment import Assignment
from bus.workers.child.silence import Silence
from bus.workers.commands import Runner
from bus.workers.landing import second_reader, verdicts

_POLL_INTERVAL = 1.0
_QUIET = 2000  # Milliseconds with no hook, after which the host's files say what it is doing.
_INTERRUPTED = 60  # Seconds until others hear that the person has stopped the child.
_AT_A_DIALOG = 5000  # Milliseconds, in which a person who is there has usually answered.
_MOST_DENIED = 20


class OverError(Exception):
    """The try is over, for this reason."""

    def __init__(self, why: str, *, is_free: bool = False, is_final: bool = False) -> None:
        """A try that `is_free` does not count. After one that `is_final`, there is no other."""
        super().__init__(why)
        self.is_free, self.is_final = is_free, is_final


class StoppedError(OverError):
    """The child must stop at once, and is not to blame."""

    def __init__(self, why: str) -> None:
        super().__init__(why, is_free=True)


class SilentError(OverError):
    """The child has stopped working, and must be closed even if it could be left to the person."""


class Attempt:
    child: Agent
    job: Message
    record: children.Child

    def __init__(self, store: Store, assignment: Assignment) -> None:
        self.store, self.assignment, self.terms = store, assignment, assignment.terms
        self.host = hosts.get(self.terms.host)
        self.folder = private.folder_of(store.path, assignment.agent_id)
        self.meter = self.host.launching.meter(str(self.folder))
        self.locks: list[int] = []
        self.is_handed_in = self.hangs_after_its_reply = False
        self.signal: OverError | None = None
        """Set by a signal handler, and raised at the next look."""
        # What a resumed one had spent before.
        self._counted = self.meter.read(assignment.session_id)
        self._counted_at = time.monotonic()
        self._time_left: int | None = None
        self._interrupted_at: float | None = None
        self._last_error = ""
        self._silence = Silence(self.terms.remind_after / 1000, self._files_of_its_host)
        self._wants_a_place = False
        self._listeners = ExitStack()
        self._exits, self._exited = os.pipe()
        self.child = registry.get(store, assignment.agent_id)
        self._listen()

    def _listen(self) -> None:
        """Listens as the child's supervisor. Other processes then leave its exit to this one."""
        signals, earlier = self.store.signals, self._listeners.pop_all()
        self._topic = self.child.agent_id
        self._listener = self._listeners.enter_context(
            signals.listen(self._topic, children.SUPERVISOR)
        )
        if self.terms.is_headless:
            self._listeners.enter_context(signals.listen(self._topic, "headless"))
        earlier.close()

    def never_started(self, why: str) -> OverError:
        return OverError(f"{self.assignment.name} never started: {why}", is_free=True)

    def stop_listening(self) -> None:
        self._listeners.close()

    def wake(self) -> None:
        """Ends the present pause. Safe in a thread or a signal handler."""
        os.write(self._exited, b"!")

    def wake_on_exit(self, process: "subprocess.Popen[bytes]") -> None:
        def wait() -> None:
            process.wait()
            self.wake()

        threading.Thread(target=wait, daemon=True).start()

    def sleep(self, seconds: float = _POLL_INTERVAL) -> None:
        self._listener.wait(min(seconds, _POLL_INTERVAL), also=self._exits)

    def pause(self, seconds: float = _POLL_INTERVAL) -> None:
        """Sleeps until something changes, then looks. Raises `OverError` if the try is over."""
        self.sleep(seconds)
        try:
            self.look()
        except StoreError as error:  # The child's work goes on, and the database may come back.
            if self.signal:
                raise self.signal from None
            self.log(error)

    def runner(self) -> Runner:
        """Runs commands for this try, and stops them if it ends."""
        return self.terms.runner(self.assignment.env, lambda: self.pause(0), self.locks)

    def log(self, error: Exception) -> None:
        if (words := for_the_log(error)) != self._last_error:
            error_log.write_error(self.store.path, f"supervisor of #{self.assignment.job}", error)
        self._last_error = words

    def refresh(self) -> bool:
        """Reads the rows again, in a transaction. Returns whether the job is still this child's."""
        try:
            self.child = registry.get(self.store, self.child.agent_id)
            self.job = job = storage.get(self.store, self.assignment.job)
        except NotFoundError:  # The database was restored.
            return False
        record = children.if_working_on(self.store, job, self.child.agent_id)
        if record is None or not job.is_unfinished:
            return False
        self.record = record
        return job.is_claimed_by(self.child) or not job_rules.is_shared(self.store, job)

    def require_job(self) -> None:
        if not self.refresh():
            raise OverError("its job was taken back")
        if self.record.given_up:
            raise OverError(self.record.given_up)
        if self.record.stop:
            raise StoppedError(self.record.stop)

    def look(self) -> None:
        store = self.store
        recovery.recover_if_needed(store)
        with store.read():
            self.require_job()
        if self._topic != self.child.agent_id or not self._listener.is_in_place():
            self._listen()
        if self.signal:
            raise self.signal
        self._require_a_use_for_a_verdict()
        self._enforce_caps()
        self._watch_the_turn()
        self._keep_time()
        self._keep_its_place()
        self._watch_for_silence()

    def _require_a_use_for_a_verdict(self) -> None:
        if not (reviews := self.assignment.reviews):
            return
        with self.store.read() as store:
            if not second_reader.awaiting(store, reviews.job, self.job.id):
                raise StoppedError("its verdict is no longer wanted")
        if self.job.state != "checking" and self._waits_for_others():
            raise SilentError("it asked a question in place of a verdict")

    def count(self, *, is_last: bool = False) -> None:
        """Adds what the child has spent since the last count to its job and to its caps."""
        usage, before = self.meter.read(self.child.session_id), self._counted
        if usage == before and not is_last:
            return
        now, tokens = time.monotonic(), max(0, usage.tokens - before.tokens)
        cost = max(0.0, (usage.cost_usd or 0) - (before.cost_usd or 0))
        amounts = {"seconds": round(now - self._counted_at, 1), "tokens": tokens}
        amounts |= {} if usage.cost_usd is None else {"cost_usd": cost}
        with self.store.write(durable=False) as store:
            reviews = self.assignment.reviews
            reports.add(store, self.assignment.job, seconds=amounts.pop("seconds"))
            reports.add(store, reviews.job if reviews else self.assignment.job, **amounts)
            spending.add(store, self.terms.limits, tokens, cost)
            denied = reports.of(store, self.assignment.job).get("denied", []) + usage.denied
            reports.update(
                store, self.assignment.job, denied=[*dict.fromkeys(denied)][:_MOST_DENIED]
            )
        self._counted, self._counted_at = usage, now

    def _enforce_caps(self) -> None:
        """A capped child's hook waits for this before each request, until it is let go on."""
        caps, is_asked = self.terms.limits.caps, self.record.awaits_count
        if is_asked and any(cap.tokens for cap in caps):
            time.sleep(self.meter.lag)
        self.count()
        if self.job.state != "checking":  # Work that has been handed in is still checked.
            if why := spending.reached(self.store, caps):
                raise StoppedError(why)
            if is_asked and self._counted.cost_usd is None and any(cap.cost_usd for cap in caps):
                raise StoppedError(
                    f"{self.host.title} reported no cost, so no cap can hold; see `bus doctor`"
                )
        elif is_asked and spending.reached(self.store, caps):
            return
        if is_asked:
            with self.store.write(durable=False) as store:
                children.update(store, self.job.id, awaits_count=0)

    def _watch_the_turn(self) -> None:
        """Records what no hook tells: a host that is retrying, has failed, or was interrupted."""
        store, child = self.store, self.child
        is_quiet = child.activity != "idle" and store.now - child.last_seen > _QUIET
        if is_quiet and (failure := self.host.transcript.silent_failure(child)):
            with store.write():
                failed_turns.record(store, child, failure)
        elif child.limited_since or (is_quiet and self._is_retrying()):
            with store.write(durable=False):
                if (now := registry.get(store, child.agent_id)).last_seen == child.last_seen:
                    failed_turns.note_outage(store, now)
                    failed_turns.rest_until_reset(store, now, self._counted.resets_at)
        if not (is_quiet and policy.stalled_job(store, child)):
            self._interrupted_at = None
        elif self._interrupted_at is None:
            self._interrupted_at = time.monotonic()
        elif time.monotonic() - self._interrupted_at > _INTERRUPTED:
            self.tell(frame.interrupted(child.name, self.job), f"interrupted {child.activity_at}")

    def _is_retrying(self) -> bool:
        return self.host.transcript.is_retrying(self.child) or self.host.launching.is_run_retrying(
            self.folder
        )

    def tell(self, words: str, once: str) -> None:
        with self.store.write() as store:
            verdicts.tell(store, self.job, words, once)

    def _keep_time(self) -> None:
        """Stops the clock while the work is handed in, and in a pool for an outage or a dialog."""
        child, job = self.child, self.job
        is_held_up = self.is_handed_in or (
            self.assignment.is_pooled and (child.limited_since or child.activity == "blocked")
        )
        if is_held_up and job.deadline is not None:
            with self.store.write(durable=False):
                self.stop_the_clock()
        elif (
            not is_held_up
            and job.deadline is None
            and job.status == "claimed"
            and job.state != "assigned"
        ):
            if time_left := self._time_left or self.terms.timeout:
                with self.store.write(durable=False) as store:
                    states.set_deadline(store, job.id, store.tick + time_left)
            self._time_left = None

    def _keep_its_place(self) -> None:
        """Gives up its place in its pool while it waits: for a verdict, a person or an agent."""
        child, place = self.child, self.record.place
        is_blocked = child.activity == "blocked"
        if place is None or self._wants_a_place or self.terms.shares_its_check:
            return
        is_at_a_dialog = is_blocked and self.store.now - child.activity_at > _AT_A_DIALOG
        is_stuck = child.outages >= places.OUTAGES_ALONE or self._interrupted_at is not None
        if self.is_handed_in or is_at_a_dialog or is_stuck or self._waits_for_others():
            wanted: Place = "given up" if place == "taken" else place
        else:  # It is working again, even if that takes the pool over its number.
            wanted = place if is_blocked else "taken"
        if wanted != place:
            with self.store.write(durable=False) as store:
                places.change(store, self.job.id, wanted)

    def give_up_its_place(self) -> None:
        """Lets the next child start while this one's work is still being handed in."""
        if self.record.place == "taken" and not self.terms.shares_its_check:
            with self.store.write(durable=False) as store:
                places.change(store, self.job.id, "given up")

    def _waits_for_others(self) -> bool:
        """Whether it is idle or in `bus wait`, with a question or a job of its own still open."""
        store, child = self.store, self.child
        is_in_wait = any(role.startswith("asker-") for role in store.signals.roles(child.agent_id))
        if child.activity != "idle" and not is_in_wait:
            return False
        with store.read():
            return job_reminders.is_waiting(store, child, self.job)

    def wait_for_a_place(self) -> None:
        self._wants_a_place = True
        try:
            while True:
                with self.store.write(durable=False) as store:
                    if places.take(store, self.job.id):
                        return
                self.pause(0.2)
        finally:
            self._wants_a_place = False

    def _watch_for_silence(self) -> None:
        store, child, job = self.store, self.child, self.job
        is_excused = bool(
            self.is_handed_in
            or child.awaits_brief
            or child.limited_since
            or child.activity == "blocked"
            or self._interrupted_at is not None
            or (not self.terms.is_headless and receive.is_attended(store, child, job))
        )
        signs = child.activity_at, child.last_seen, self._counted.tokens
        silence = self._silence
        if not (step := silence.look(signs, is_excused=is_excused)):
            return None
        if job.state == "checking":
            self.hangs_after_its_reply = True
            return None
        is_pooled, waits = self.assignment.is_pooled, self._waits_for_others()
        limit, grace = (text.span(int(1000 * each)) for each in (silence.limit, silence.grace))
        with store.write(durable=False):
            self.require_job()
            if waits and (not is_pooled or questions.has_work_under_way(store, job, child)):
                self._silence = Silence(silence.limit, self._files_of_its_host)
                return None
            if asked := is_pooled and questions.unanswered(store, job, child):
                questions.park(store, job, asked)
            elif step == "remind":
                words = frame.silent(job, limit, grace)
                return storage.send_notice(
                    store, child.agent_id, words, about=job, lane=delivery.JOB
                )
        raise SilentError(f"{child.name} showed no sign of work for {limit}, nor after a reminder")

    def _files_of_its_host(self) -> list[str]:
        record = launch_records.find(self.store, self.child)
        return [record.transcript] if record and record.transcript else []

    def stop_the_clock(self) -> None:
        """Call it in a write transaction."""
        if (deadline := self.job.deadline) is not None:
            self._time_left = self._time_left or max(1, deadline - self.store.tick)
            states.set_deadline(self.store, self.job.id, None)

    def report(self, **fields: object) -> None:
        with suppress(NotFoundError), self.store.write(durable=False) as store:
            reports.update(store, self.assignment.job, **fields)
