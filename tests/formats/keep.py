"""Writes this release's database, and what it holds: `python -m tests.formats.keep`.

Run it once for each released format. The files that it makes never change afterwards.
"""

import json
import os
import tempfile
from pathlib import Path

from bus import Bus
from bus.store import migrations

HERE = Path(__file__).parent


def contents(path):
    with Bus(path) as bus:
        agents = [(agent.agent_id, agent.name, agent.groups) for agent in bus.agents(everyone=True)]
        queues = bus.jobs().queues
        for job in bus.log(limit=1000):
            if job.queue and job.retried_as:  # Earlier releases counted every try.
                queues[job.queue][job.status] += 1
        return {
            "agents": [list(agent) for agent in agents],
            "messages": [message.as_json() for message in bus.log(limit=1000)],
            "queues": queues,
            "reservations": [held.as_json() for held in bus.reservations()],
        }


def fill(path):
    """A message in each kind and state. Nothing in it lapses, so it reads the same at any date."""
    with Bus(path) as person, Bus(path, me="ci") as ci, Bus(path, me="reviewer") as reviewer:
        ci.register(cwd="/"), reviewer.register(cwd="/"), reviewer.join("tests")
        answered = ci.send("reviewer", "Safe?", kind="request", subject="PR 12", key="run-1")
        ci.send("reviewer", "Still open?", kind="request")
        reviewer.inbox(), reviewer.reply(answered.id, "Yes.")
        ci.send("reviewer", "Too late.", ttl=0), ci.cancel(ci.send("reviewer", "Withdrawn."))
        ci.send("reviewer", "Unread: \U0001f389\r\n\0" + "long " * 1000, urgency="low", latest="ci")
        for body in ("done", "failed", "waiting"):
            ci.enqueue("tests", body, tries=2, timeout="1h")
        done, failed = reviewer.claim("tests", limit=2)
        reviewer.reply(done, "Passed."), reviewer.ack(failed, fail=True), ci.retry(failed.id)
        ci.send("human", "In progress.", kind="delegate"), person.inbox()
        person.add_card("Parked", "A card.", agent="reviewer")
        reviewer.reserve("/src/**", "the-build")


if __name__ == "__main__":
    database = HERE / f"format-{migrations.current()}.db"
    assert not database.exists(), "that format has been kept already"
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.clear(), os.environ.update(HOME=scratch)
        fill(path := Path(scratch, "bus.db"))
        database.with_suffix(".json").write_text(json.dumps(contents(path), indent=1) + "\n")
        database.write_bytes(path.read_bytes())
