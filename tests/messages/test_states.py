"""Each change of state acts on the states that it names, and leaves all others alone."""

import pytest

from bus.messages import states

# The status and the `via` of each state.
OPEN = {
    "new": [("new", None)],
    "printing": [("claimed", "printing")],
    "shown": [("claimed", "hook"), ("claimed", "shell")],
    "leased": [("claimed", "lease")],
    "working": [("claimed", "held")],
    "assigned": [("claimed", "assigned")],
    "checking": [("claimed", "checking")],
    "waiting": [("claimed", "waiting")],
    "withheld": [("claimed", "withheld")],
    "parked": [("claimed", "parked")],
}
ENDED = {status: [(status, None)] for status in ("done", "failed", "cancelled", "expired")}


def changes(store, n, holder, other):
    """Each would alter message `n`, if its state allowed."""
    lease = ("lease", 5)
    return {
        "claim": lambda: states.claim(store, other, [n], token="u", mail=lease, jobs=lease),
        "assign": lambda: states.assign(store, n, other),
        "submit": lambda: states.submit(store, n, other.agent_id),
        "reopen": lambda: states.reopen(store, n),
        "leave_to_bus": lambda: states.leave_to_bus(store, n),
        "set_deadline": lambda: states.set_deadline(store, n, 5),
        "wait": lambda: states.wait(store, n),
        "withhold": lambda: states.withhold(store, [n]),
        "release": lambda: states.release(store, [n]),
        "mark_printed": lambda: states.mark_printed(store, holder.agent_id, "t"),
        "await_next_turn": lambda: states.await_next_turn(store, n),
        "confirm_mail": lambda: states.confirm_mail(store, [n]),
        "confirm_jobs": lambda: states.confirm_jobs(store, [n], 5),
        "renew": lambda: states.renew(store, n, 5),
        "put_back": lambda: states.put_back(store, n, 1, "why"),
        "park": lambda: states.park(store, n, other.agent_id, "why"),
        "unpark": lambda: states.unpark(store, n, "why"),
        "offer": lambda: states.offer(store, n, other.agent_id, 1, 9),
        "hold_remotely": lambda: states.hold_remotely(store, n, other),
        "change_holder": lambda: states.change_holder(store, holder.agent_id, other.agent_id),
        "end": lambda: states.end(store, [n], "failed", tells=False),
    }


@pytest.mark.parametrize("change", states.STARTS_FROM)
def test_a_change_does_nothing_from_a_state_that_it_does_not_name(home, change):
    home.register("bob", "carol")
    acts_on = set()
    with home.api() as bus:
        n, query = bus.send("bob", "x").id, bus.store.connection.execute
        holder = bus.agent("bob")
        apply = changes(bus.store, n, holder, bus.agent("carol"))[change]

        def is_altered(kind, status, via):
            lease = None if via in (None, "waiting", "withheld") else 1
            query(
                "UPDATE messages SET kind = ?, status = ?, via = ?, lease_until = ?, holder = ?,"
                " token = 't', note = NULL, read_at = NULL WHERE id = ?",
                (kind, status, via, lease, holder.agent_id, n),
            )
            before = query("SELECT * FROM messages").fetchall()
            apply()
            return query("SELECT * FROM messages").fetchall() != before

        with bus.store.write():
            for state, forms in (OPEN | ENDED).items():
                for kind in ("notify", "request", "delegate"):
                    name = "unanswered" if (kind, state) == ("request", "done") else state
                    acts_on |= {name for form in forms if is_altered(kind, *form)}
    assert acts_on == set(states.STARTS_FROM[change])
    assert acts_on.isdisjoint(ENDED)


@pytest.mark.parametrize("status", ["failed", "cancelled", "expired"])
def test_a_job_that_is_ended_gets_one_outcome_unless_the_caller_says_otherwise(home, status):
    home.register("bob")
    with home.api() as bus:
        told, untold = (bus.send("bob", "x", kind="delegate").id for _ in range(2))
        note = bus.send("bob", "x").id
        with bus.store.write() as store:
            states.end(store, [untold], status, note="why", tells=False)
            for _ in range(2):
                states.end(store, [told, untold, note], status, note="why")
    assert [(m.reply_to, m.outcome) for m in home.log() if m.reply_to] == [(told, status)]
