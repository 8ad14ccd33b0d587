"""In any order of sends, claims, crashes, timeouts and moves, nothing is lost or held twice.

The model is a dictionary of what each message's state should be. The real side is the API and
the hook's own code on a real file, with real processes standing for the hosts.
"""

import os
import subprocess
import tempfile
from dataclasses import dataclass
from unittest import mock

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from bus import Bus, Draft, RefusedError, hosts
from bus.agents.model import Session
from bus.drain.handlers import Hook
from bus.hosts.events import HookEvent, Process
from bus.messages.outcomes import MOST_TOLD_SINGLY
from bus.system import clock

WORKERS = st.sampled_from(["one", "two"])
MINUTE = 60_000
MINUTES_OR_NEVER = st.none() | st.integers(1, 4)
INDEX = st.integers(0, 50)


def in_seconds(ttl, timeout):
    return {"ttl": ttl and ttl * 60, "timeout": timeout and timeout * 60}


@dataclass
class Expected:
    box: str
    is_job: bool
    tries: int = 3
    timeout: int | None = None
    expires_at: int | None = None
    status: str = "new"  # As it is stored, but for "parked" and "waiting".
    deliveries: int = 0
    holder: str | None = None
    claim: object = None  # Stands for the token of its last claim.
    lease_until: int | None = None
    deadline: int | None = None
    evidence: str | None = None  # For the agent: "none", "printed" or "seen".
    is_started: bool = False  # From the board.
    outcomes: int = 0
    after: tuple = ()

    def take(self, holder, tick, lease=None, evidence=None):
        self.status, self.holder, self.deliveries = "claimed", holder, self.deliveries + 1
        self.claim, self.evidence = object(), evidence
        self.lease_until, self.deadline = (lease and tick + lease), None
        if self.timeout:
            self.deadline = tick + self.timeout

    def end(self, status):
        self.status, self.outcomes = status, int(self.is_job)

    def put_back(self):
        if self.is_job and self.deliveries >= self.tries:
            self.end("failed")
        else:
            self.status = "new"

    def park(self):
        self.status, self.claim = "parked", None

    def catch_up(self, tick):
        if self.status == "waiting":
            if any(need.status in ("failed", "cancelled", "expired") for need in self.after):
                self.end("failed")
            elif all(need.status == "done" for need in self.after):
                self.status = "new"
        limits = [limit for limit in (self.lease_until, self.deadline) if limit]
        if self.status == "claimed" and limits and min(limits) <= tick:
            has_timed_out = min(limits) == self.deadline and self.evidence in (None, "seen")
            if has_timed_out and self.box != "q":
                self.end("failed")
            else:
                self.put_back()
        if self.status == "new" and self.expires_at and self.expires_at <= tick:
            self.end("expired")


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.tick = 10 * MINUTE
        began = clock.now()
        self.patch = mock.patch.multiple(
            clock, tick=lambda: self.tick, now=lambda: began + self.tick
        )
        self.patch.start()
        path = os.path.join(self.folder.name, "bus.db")
        self.buses = {name: Bus(path, me=name) for name in ("sender", "one", "two")}
        for bus in self.buses.values():
            bus.register()
        self.sender = self.buses["sender"]
        self.person = self.buses["human"] = Bus(path, me="human")
        self.model, self.claims = {}, []
        self.start_agent()

    def teardown(self):
        self.host.kill(), self.host.wait(), self.patch.stop()
        for bus in self.buses.values():
            bus.close()
        self.folder.cleanup()

    def start_agent(self):
        self.host = subprocess.Popen(["sleep", "600"])
        self.hook("start", cause="resume")

    def hook(self, kind, *, prints=True, **fields):
        session = Session(host="claude", session_id="session", pid=self.host.pid)
        fields["process"] = Process(env={}, cwd=None, pid=os.getpid())
        event = HookEvent(name=kind, kind=kind, session=session, title="agent", **fields)
        hook = Hook(self.sender.store, hosts.get("claude"), event)
        context = hook.run().context or ""
        if prints:
            hook.printed()
        return context

    def where(self, **fields):
        return {n: e for n, e in self.model.items() if fields.items() <= vars(e).items()}

    def pick(self, index, **fields):
        found = list(self.where(**fields).items())
        return found[index % len(found)]

    def take_notices(self, about):
        """Returns who was told of a message, and withdraws that mail, which is not in the model."""
        unread = [m for m in self.sender.log(limit=100_000) if m.status == "new" and not m.outcome]
        notices = [m for m in unread if m.id not in self.model and m.reply_to == about]
        for notice in notices:
            self.person.cancel(notice.id)
        return [notice.to_name for notice in notices if notice.to_name != "human"]

    @rule(
        to=st.sampled_from(["one", "two", "agent"]),
        is_job=st.booleans(),
        ttl=MINUTES_OR_NEVER,
        timeout=MINUTES_OR_NEVER,
    )
    def send(self, to, is_job, ttl, timeout):
        timeout = timeout if is_job else None
        kind = "delegate" if is_job else "notify"
        sent = self.sender.post(Draft(to=to, body="x", kind=kind, **in_seconds(ttl, timeout)))
        self.expect(sent, Expected(to, is_job), ttl, timeout)

    # Beyond that number, jobs that expire together share one outcome.
    @precondition(lambda self: len(self.where(box="q", outcomes=0)) < MOST_TOLD_SINGLY)
    @rule(tries=st.integers(1, 3), ttl=MINUTES_OR_NEVER, timeout=MINUTES_OR_NEVER)
    def enqueue(self, tries, ttl, timeout):
        sent = self.sender.enqueue("q", "x", tries=tries, **in_seconds(ttl, timeout))
        self.expect(sent, Expected("q", True, tries), ttl, timeout)

    @precondition(
        lambda self: (
            self.where(is_job=True) and len(self.where(box="q", outcomes=0)) < MOST_TOLD_SINGLY
        )
    )
    @rule(to=st.sampled_from(["one", "q"]), indexes=st.lists(INDEX, min_size=1, max_size=2))
    def send_after(self, to, indexes):
        needs = dict(self.pick(-1 - index % 4, is_job=True) for index in indexes)
        where = {"queue": to} if to == "q" else {"to": to, "kind": "delegate"}
        sent = self.sender.post(Draft(body="x", after=list(needs), **where))
        self.model[sent.id] = Expected(to, True, status="waiting", after=tuple(needs.values()))

    def expect(self, sent, expected, ttl, timeout):
        expected.expires_at = ttl and self.tick + ttl * MINUTE
        expected.timeout = timeout and timeout * MINUTE
        self.model[sent.id] = expected

    @rule(
        worker=WORKERS, from_queue=st.booleans(), limit=st.integers(1, 3), minutes=st.integers(1, 3)
    )
    def claim(self, worker, from_queue, limit, minutes):
        queue = "q" if from_queue else None
        waiting = self.where(box=queue or worker, status="new")
        in_order = sorted(waiting, key=lambda n: not (from_queue and waiting[n].is_started))
        taken = self.buses[worker].claim(queue, limit=limit, lease=minutes * 60)
        assert [message.id for message in taken] == in_order[:limit]
        for message in taken:
            waiting[message.id].take(worker, self.tick, minutes * MINUTE)
            self.claims.append((worker, message, waiting[message.id].claim))

    @rule(
        to=st.sampled_from(["one", "agent", "q"]), timeout=st.integers(1, 3), then=st.integers(0, 4)
    )
    def start_work(self, to, timeout, then):
        """Takes a job as far as a timeout or a restart. Single rules seldom get there."""
        self.enqueue(2, None, timeout) if to == "q" else self.send(to, True, None, timeout)
        if to == "agent":
            self.tool_hook(True), self.tool_hook(True)
        else:
            self.claim("one", to == "q", 3, 3)
        if then == 1:
            self.time_passes(timeout)
        elif then and self.where(is_job=True, status="claimed"):
            self.take_a_job_from_its_holder(-1, parks=True)
            if then > 2 and self.where(status="parked"):
                self.start_a_parked_job(-1)
            if then > 3:
                self.the_database_agrees_with_the_model()
                self.agent_crashes_and_resumes()

    @precondition(lambda self: self.claims)
    @rule(index=INDEX, action=st.sampled_from(["ack", "fail", "reply", "renew"]))
    def report(self, index, action):
        """On any claim ever made, however stale."""
        worker, message, claim = self.claims[-1 - index % len(self.claims)]
        bus, expected = self.buses[worker], self.model[message.id]
        is_latest = expected.claim is claim
        if action == "reply" and not expected.is_job:
            return
        call = {
            "ack": lambda: bus.ack(message),
            "fail": lambda: bus.ack(message, fail=True),
            "reply": lambda: bus.reply(message, "x"),
            "renew": lambda: bus.renew(message, lease=120),
        }[action]
        if not (is_latest and expected.status == "claimed"):
            try:
                call()
            except RefusedError:
                return
            # Repeating an ack is harmless, and a direct job can be answered without a claim.
            is_unclaimed_reply = (
                action == "reply" and expected.box != "q" and expected.status == "new"
            )
            assert is_unclaimed_reply or (is_latest and action in ("ack", "fail"))
            if not is_unclaimed_reply:
                return
        else:
            call()
        if action == "renew":
            expected.lease_until = self.tick + 2 * MINUTE
        else:
            expected.status = "failed" if action == "fail" else "done"
            expected.outcomes = int(expected.is_job and (action != "ack" or expected.box != "q"))

    @rule(minutes=st.integers(1, 3))
    def time_passes(self, minutes):
        self.tick += minutes * MINUTE

    @precondition(lambda self: self.model)
    @rule(index=INDEX)
    def cancel(self, index):
        message_id, expected = self.pick(index)
        if expected.status in ("done", "failed", "expired"):
            with pytest.raises(RefusedError):
                self.sender.cancel(message_id)
        else:
            self.sender.cancel(message_id)
            self.check_holder_is_told(message_id, expected)
            expected.status = "cancelled"

    @precondition(lambda self: self.where(is_job=True, status="claimed"))
    @rule(index=INDEX, parks=st.booleans())
    def take_a_job_from_its_holder(self, index, parks):
        job, expected = self.pick(index, is_job=True, status="claimed")
        if not parks:
            self.sender.cancel(job)
            self.check_holder_is_told(job, expected)
            expected.status = "cancelled"
        elif expected.evidence in (None, "seen"):
            self.person.move_card(job, "pending")
            self.check_holder_is_told(job, expected)
            expected.park()

    def check_holder_is_told(self, message_id, expected):
        """A queue's script reads no mail. It finds out when its report is refused."""
        told = self.take_notices(message_id)
        if expected.status == "claimed":
            assert set(told) == (set() if expected.box == "q" else {expected.holder})

    @precondition(lambda self: self.where(status="parked"))
    @rule(index=INDEX)
    def start_a_parked_job(self, index):
        job, expected = self.pick(index, status="parked")
        self.person.move_card(job, "in_progress")
        expected.status, expected.deliveries = "new", 0
        expected.expires_at, expected.is_started = None, True

    @rule(survives=st.booleans())
    def tool_hook(self, survives):
        for expected in self.where(box="agent", status="claimed").values():
            if expected.evidence == "none":
                expected.put_back()
            else:
                expected.evidence, expected.status = (
                    "seen",
                    "claimed" if expected.is_job else "done",
                )
            expected.catch_up(self.tick)
        context = self.hook("tools", prints=survives)
        for message_id, expected in self.where(box="agent", status="new").items():
            is_due = expected.deliveries < 3
            assert (f"\n#{message_id} " in context) == is_due
            if is_due:
                expected.take("agent", self.tick, evidence="printed" if survives else "none")

    @rule()
    def agent_crashes_and_resumes(self):
        self.host.kill(), self.host.wait()
        for expected in self.where(box="agent", status="claimed").values():
            if expected.evidence == "seen":
                expected.end("failed")
            else:
                expected.put_back()
        for expected in self.where(box="agent", status="new", is_started=True).values():
            expected.park()
        self.start_agent()

    @invariant()
    def the_database_agrees_with_the_model(self):
        stored = {message.id: message for message in self.sender.log(limit=100_000)}
        for message_id, expected in self.model.items():
            message = stored[message_id]
            expected.catch_up(self.tick)
            status = message.via if message.via in ("parked", "waiting") else message.status
            assert (status, message.deliveries) == (expected.status, expected.deliveries)
            assert status != "claimed" or message.holder_name == expected.holder
            outcomes = [m for m in stored.values() if m.outcome and m.reply_to == message_id]
            assert [m.outcome for m in outcomes] == [expected.status] * expected.outcomes
        query = self.sender.store.connection.execute
        counted = query("SELECT to_agent, status, count(*) FROM messages GROUP BY 1, 2").fetchall()
        assert query("SELECT * FROM tallies WHERE total != 0").fetchall() == counted


def test_no_message_is_lost_or_held_twice(root):
    run_state_machine_as_test(Machine, settings=settings(max_examples=80, stateful_step_count=50))
