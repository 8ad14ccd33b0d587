"""What commands are given: durations, names, addresses, envelopes and plans."""

import itertools
import json

from hypothesis import example, given
from hypothesis import strategies as st

from bus import Draft, reservations, text
from bus.agents import locations, registry
from bus.cli import envelopes
from bus.cli.commands import send
from bus.fast import json as fast_json
from tests.fuzz.inputs import SIGNS, mangled, or_refusal, trees


@given(st.text() | st.lists(st.sampled_from([*"-+ 09_.eEsmhdSw", "inf", "nan"])).map("".join))
def test_a_duration_is_a_length_or_is_refused(words):
    length = or_refusal(text.milliseconds, words)
    assert length is None or 0 <= length <= 3650 * 86_400_000


@given(st.text())
def test_a_title_gives_a_valid_name_or_none(title):
    name = registry.slug(title)
    if name and name.casefold() not in registry.RESERVED:
        assert registry.check_name(name) == name


@given(trees(st.text(max_size=4), st.none() | st.text()))
def test_json_through_sqlite_agrees_with_the_standard_library(value):
    assert json.loads(fast_json.dumps(value)) == value == fast_json.loads(json.dumps(value))
    assert len(fast_json.dumps(value).splitlines()) == 1


@given(st.lists(st.text("/*?.~ab\0 ", max_size=12), min_size=2, max_size=2))
def test_reservations_overlap_symmetrically_or_are_refused(pair):
    first, second = (
        or_refusal(lambda w: reservations.patterns_of([w])[0], words) for words in pair
    )
    if first and second:
        assert reservations.overlap(first, second) == reservations.overlap(second, first)
        assert reservations.overlap(first, first)


def test_an_envelope_is_sent_or_refused(home):
    letter = {"to": "human", "body": "hi", "kind": "request", "subject": "s", "reply-to": 1}
    job = {"queue": "q", "body": "hi", "ttl": "5m", "tries": 2, "priority": 1}
    job |= {"after": [2]}
    objects = mangled(letter) | mangled(job) | st.just(job)
    lines = st.lists(objects.map(json.dumps), max_size=3)
    contents = st.binary() | lines.map("\r\n".join).map(str.encode)
    path = home.project / "envelope"

    def send_all():
        entries = envelopes.read(str(path), send.send, None)
        return bus.post_many(map(send._draft, entries.values()))

    @given(contents)
    def fuzz(content):
        path.write_bytes(content)
        before = bus.last_id()
        sent = or_refusal(send_all)
        assert bus.last_id() - before == len(sent or ())

    with home.api() as bus:
        bus.send("human", "something to reply to"), bus.enqueue("q", "something to come after")
        fuzz()


def test_a_plan_is_refused_whole_or_can_be_worked_to_its_end_in_order(home):
    names = st.sampled_from("abcde")
    lines = st.lists(st.tuples(names, st.lists(names, max_size=2)), min_size=1, max_size=6)
    runs = itertools.count()

    @given(lines)
    @example([("a", ["b", "c"]), ("b", ["c"]), ("c", [])])
    @example([("a", []), ("b", []), ("a", ["b"])])
    def fuzz(plan):
        queue, before = f"q{next(runs)}", bus.last_id()
        drafts = [Draft(queue=queue, body=key, key=key, after=after) for key, after in plan]
        if not (ids := or_refusal(bus.post_many, drafts)):
            assert bus.last_id() == before
            return
        done = set()
        while batch := bus.claim(queue, limit=9):
            ready = {job.body for job in batch}
            assert all(done.issuperset(after) for key, after in plan if key in ready)
            done |= ready
            bus.ack(*batch)
        assert {job.status for job in bus.stored(ids)} == {"done"}

    with home.api() as bus:
        fuzz()


def test_an_address_reaches_a_mailbox_or_is_refused(home):
    words = st.lists(st.sampled_from(["@", "ann", "all", "claude-", "queue:"]) | SIGNS, max_size=3)

    @given(words.map("".join))
    def fuzz(address):
        sent = or_refusal(bus.send, address, "hello")
        assert sent is None or sent.to_name == "ann"

    home.register("ann")
    with home.api() as bus:
        fuzz()


@given(st.from_regex(r"[a-z]{1,5}\.org", fullmatch=True), st.text("ab-_/", min_size=1), SIGNS)
def test_the_spellings_of_a_git_remote_agree(host, path, noise):
    spellings = ["git@{}:x{}y.git", "https://{}/x{}y/", "ssh://git@{}:22/x{}y.git"]
    assert len({locations._repository(each.format(host, path)) for each in spellings}) == 1
    locations._repository(noise.replace("\0", ""))
