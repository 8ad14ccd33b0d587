"""`log` and `jobs` over a long history."""

import json
import tracemalloc

from bus import Draft
from bus.messages.history import MOST_TOTALLED
from bus.messages.model import PEER_DATA


def test_a_log_of_many_pages_is_one_object_or_one_table(home):
    assert home.bus("log", "--json") == {"ok": True, "messages": []}
    assert home.run("bus", "log").stdout == "No messages.\n"
    with home.api() as bus:
        bus.post_many([Draft(to="human", body=f"{{é}} {n}\x85") for n in range(1200)])
    listed = [message.as_json() for message in home.log()]
    assert len(listed) == 1200
    printed = home.run("bus", "log", "--json", "--limit", 5000).stdout
    assert json.loads(printed) == {"ok": True, "trust": PEER_DATA, "messages": listed}
    trust, headings, *rows = home.run("bus", "log", "--limit", 5000).stdout.splitlines()
    assert trust == PEER_DATA
    assert [row[headings.index("MESSAGE") :] for row in rows] == [f"{{é}} {n}" for n in range(1200)]


def test_pages_of_the_log_hold_few_long_bodies_at_once(home):
    with home.api() as bus:
        bus.post_many([Draft(to="human", body="x" * 500_000) for _ in range(40)])
        tracemalloc.start()
        try:
            ids = [message.id for page in bus.log_pages() for message in page]
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert ids == list(range(1, 41)) and peak < 5_000_000


def test_jobs_says_when_its_totals_stop_short_and_a_filter_counts_all(home):
    with home.api() as bus:
        bus.post_many([Draft(queue="q", body="job") for _ in range(MOST_TOTALLED)])
        assert bus.jobs().partly_totalled == []
        bus.enqueue("q", "one more")
        found = bus.jobs()
        assert (found.totals["new"], found.partly_totalled) == (MOST_TOTALLED, ["new"])
        for found in (bus.jobs(queue="q"), bus.jobs(since="1h"), bus.jobs(limit=5000)):
            assert (found.totals["new"], found.partly_totalled) == (MOST_TOTALLED + 1, [])
    assert "over 1,000 new; 980 not shown (raise --limit); older" in home.run("bus", "jobs").stdout
