"""The search index changes how much a search reads, and never what it finds."""

import random
from contextlib import closing

import pytest

import bus as package
from bus import Draft
from bus.messages import history, search
from bus.store.database import Store
from bus.store.ids import WritersTurn

WORDS = [
    *("Straße", "STRASSE", "ÉCLAIR", "éclair", "İstanbul", "ΟΔΟΣ", "οδος", "日本語です", "🙂🙂🙂"),
    *("\N{KELVIN SIGN}elvin", "kelvin", "ﬁle", "file", "\uffffab", "migration", "migrate"),
    *("100%", "a_b", "back\\slash", '"quoted"', "it's", "OR", "NEAR(a)", "x*", "ab", "a"),
    "before\0after",
]


@pytest.fixture
def bus(home, monkeypatch):
    monkeypatch.setattr(search, "WORTH_INDEXING", 20)
    home.register("reader")
    with home.api() as opened:
        yield opened


def send(bus, bodies):
    bus.post_many([Draft(to="reader", body=body) for body in bodies])


def found(bus, words, **options):
    return [message.id for message in bus.log(search=words, **options)]


def blocks(home):
    return [block for (block,) in home.sql("SELECT rowid FROM search")]


def finish(home, last):
    home.sql("UPDATE messages SET status = 'done', ended_at = 1 WHERE id <= ?", last)


def test_results_are_the_same_with_no_index_with_part_of_one_and_with_all(home, bus):
    pick = random.Random(1)
    drafts = [
        Draft(to="reader", body=" ".join(pick.sample(WORDS, 2)), subject=pick.choice(WORDS[:-1]))
        for _ in range(300)
    ]
    drafts[40] = Draft(to="reader", body="x" * 60_000 + " needle")
    drafts[50:52] = [
        Draft(to="reader", body=" ".join(f"{tag}{n}" for n in range(6000))) for tag in "pq"
    ]
    bus.post_many(drafts)
    phrases = [*WORDS, *map(str.upper, WORDS), *(word[1:] for word in WORDS)]
    phrases += ["needle", "q5999", "after", "file éclair", "ab migrat", "absent", " "]
    scopes = [{"limit": 500}, {"limit": 3}, {"limit": 9, "after": 101}, {"limit": 9, "before": 205}]

    def everything():
        with bus.store.read() as store:
            return [history.log_ids(store, words=p, **scope) for p in phrases for scope in scopes]

    scanned = everything()
    assert not blocks(home) and found(bus, "needle") == [41]
    assert blocks(home) == list(range(37)) and everything() == scanned
    home.sql("DELETE FROM search WHERE rowid > 13")
    assert everything() == scanned


def test_an_indexed_search_reads_a_small_part_of_the_history(bus):
    send(bus, ["aardvark", *(f"build {n} is green" for n in range(4000))])
    steps = []
    bus.store.connection.set_progress_handler(lambda: bool(steps.append(1)), 100)
    assert found(bus, "aardvark") == [1]
    scanning = len(steps)
    assert found(bus, "aardvark") == [1]
    assert len(steps) - scanning < scanning / 10


def test_only_a_search_that_reads_a_long_history_begins_an_index(home, bus):
    send(bus, ["green"] * 19)
    assert found(bus, "absent") == []
    send(bus, ["green"] * 100)
    assert found(bus, "green", limit=1) == [119]
    bus.gc()
    assert not blocks(home)
    assert found(bus, "absent") == []
    send(bus, ["red"] * 16)
    assert blocks(home) == list(range(14))
    bus.gc()
    assert blocks(home) == list(range(16))


def test_pruning_shrinks_the_index_and_a_restore_brings_it_back(home, bus):
    send(bus, ["aardvark"] * 40)
    assert found(bus, "aardvark") == list(range(1, 41))
    copy = bus.backup(home.root / "copy.db")
    finish(home, 20)
    assert bus.gc(keep=0)["pruned"] == 20
    assert (blocks(home), found(bus, "aardvark")) == ([2, 3, 4], list(range(21, 41)))
    package.restore(copy, home.db)
    assert found(bus, "aardvark") == list(range(1, 41))


def test_a_search_does_not_wait_for_a_writer(home, bus):
    send(bus, ["aardvark"] * 40)
    bus.log()
    with closing(WritersTurn(str(home.db))):
        assert len(found(bus, "aardvark")) == 40
    assert not blocks(home)


def test_a_read_only_connection_uses_the_index(home, bus):
    send(bus, ["aardvark"] * 40)
    found(bus, "aardvark")
    with Store(home.db, read_only=True) as store, store.read():
        assert history.log_ids(store, words="aardvark", limit=50) == list(range(1, 41))
