"""`log --since` is exact in a long history, whatever the clock has done."""

import random

import pytest

from bus import Draft
from bus.messages import history


@pytest.fixture
def bus(home):
    with home.api() as bus:
        yield bus


def send_at(bus, moments):
    ids = bus.post_many(Draft(to="human", body="hi", urgency="quiet") for _ in moments)
    with bus.store.write() as store:
        for number, moment in zip(ids, moments, strict=True):
            store.run("UPDATE messages SET ts = :ts WHERE id = :id", ts=moment, id=number)


def require_exact(bus):
    with bus.store.read() as store:
        rows = store.rows("SELECT id, ts FROM messages ORDER BY id")
        for moment in {ts + step for _, ts in rows for step in (0, 1)}:
            expected = next((number - 1 for number, ts in rows if ts >= moment), rows[-1][0])
            assert history.last_before(store, moment) == expected


def test_the_start_is_exact_as_the_clock_jumps_and_history_grows_and_is_pruned(bus):
    chance, clock = random.Random(1), 10_000
    for _ in range(8):
        steps = chance.choices([5, -300, 400], [20, 1, 1], k=chance.randrange(1, 40))
        send_at(bus, [clock := clock + step for step in steps])
        require_exact(bus)
        with bus.store.write() as store:
            store.run("DELETE FROM messages WHERE id % 11 = :rest", rest=chance.randrange(11))
