"""Whatever the order of sends, claims, crashes and lapses, nothing is lost or held twice.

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

from bus import Bus, RefusedError, hosts
from bus.agents.model import Session
from bus.drain.handlers import Hook
from bus.hosts.base import HookEvent
from bus.system import clock

WORKERS = st.sampled_from(["one", "two"])
MINUTE = 60_000


@dataclass
class Expected:
    box: str
    is_job: bool
    tries: int = 3
    status: str = "new"
    deliveries: int = 0
    holder: str | None = None
    lease_until: int | None = None
    evidence: str | None = None  # For the agent: "none", "printed" or "seen".
    outcomes: int = 0

    def take(self, holder, lease_until=None, evidence=None):
        self.status, self.holder, self.deliveries = "claimed", holder, self.deliveries + 1
        self.lease_until, self.evidence = lease_until, evidence

    def put_back(self):
        if self.is_job and self.deliveries >= self.tries:
            self.status, self.outcomes = "failed", 1
        else:
            self.status = "new"


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.tick = 10 * MINUTE
        self.patch = mock.patch.object(clock, "tick", lambda: self.tick)
        self.patch.start()
        path = os.path.join(self.folder.name, "bus.db")
        self.buses = {name: Bus(path, me=name) for name in ("sender", "one", "two")}
        for bus in self.buses.values():
            bus.register()
        self.sender = self.buses["sender"]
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
        event = HookEvent(name=kind, kind=kind, session=session, title="agent", **fields)
        hook = Hook(self.sender.store, hosts.get("claude"), event)
        context = hook.run().context or ""
        if prints:
            hook.printed()
        return context

    def where(self, **fields):
        return {n: e for n, e in self.model.items() if fields.items() <= vars(e).items()}

    @rule(to=st.sampled_from(["one", "two", "agent"]), is_job=st.booleans())
    def send(self, to, is_job):
        sent = self.sender.send(to, "x", kind="delegate" if is_job else "notify")
        self.model[sent.id] = Expected(to, is_job)

    @rule(tries=st.integers(1, 3))
    def enqueue(self, tries):
        self.model[self.sender.enqueue("q", "x", tries=tries).id] = Expected("q", True, tries)

    @rule(
        worker=WORKERS, from_queue=st.booleans(), limit=st.integers(1, 3), minutes=st.integers(1, 3)
    )
    def claim(self, worker, from_queue, limit, minutes):
        queue = "q" if from_queue else None
        taken = self.buses[worker].claim(queue, limit=limit, lease=minutes * 60)
        assert [m.id for m in taken] == list(self.where(box=queue or worker, status="new"))[:limit]
        for message in taken:
            self.model[message.id].take(worker, self.tick + minutes * MINUTE)
            self.claims.append((worker, message))

    @precondition(lambda self: self.claims)
    @rule(index=st.integers(0, 50), action=st.sampled_from(["ack", "fail", "reply", "renew"]))
    def report(self, index, action):
        """On any claim ever made, however stale."""
        worker, message = self.claims[-1 - index % len(self.claims)]
        bus, expected = self.buses[worker], self.model[message.id]
        is_latest = expected.deliveries == message.deliveries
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
        for expected in self.where(status="claimed", evidence=None).values():
            if expected.lease_until <= self.tick:
                expected.put_back()

    @precondition(lambda self: self.model)
    @rule(index=st.integers(0, 50))
    def cancel(self, index):
        message_id = list(self.model)[index % len(self.model)]
        expected = self.model[message_id]
        if expected.status == "new":
            self.sender.cancel(message_id)
            expected.status = "cancelled"
        elif expected.status in ("done", "failed"):
            with pytest.raises(RefusedError):
                self.sender.cancel(message_id)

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
        context = self.hook("tools", prints=survives)
        for message_id, expected in self.where(box="agent", status="new").items():
            is_due = expected.deliveries < 3
            assert (f"\n#{message_id} " in context) == is_due
            if is_due:
                expected.take("agent", evidence="printed" if survives else "none")

    @rule()
    def agent_crashes_and_resumes(self):
        self.host.kill(), self.host.wait()
        for expected in self.where(box="agent", status="claimed").values():
            if expected.evidence == "seen":
                expected.status, expected.outcomes = "failed", 1
            else:
                expected.put_back()
        self.start_agent()

    @invariant()
    def the_database_agrees_with_the_model(self):
        stored = {message.id: message for message in self.sender.log(limit=100_000)}
        for message_id, expected in self.model.items():
            message = stored[message_id]
            assert (message.status, message.deliveries) == (expected.status, expected.deliveries)
            assert message.status != "claimed" or message.holder_name == expected.holder
            outcomes = [m for m in stored.values() if m.outcome and m.reply_to == message_id]
            assert [m.outcome for m in outcomes] == [expected.status] * expected.outcomes
        query = self.sender.store.connection.execute
        counted = query("SELECT to_agent, status, count(*) FROM messages GROUP BY 1, 2").fetchall()
        assert query("SELECT * FROM tallies WHERE total != 0").fetchall() == counted


def test_no_message_is_lost_or_held_twice(root):
    run_state_machine_as_test(Machine, settings=settings(max_examples=60, stateful_step_count=50))
