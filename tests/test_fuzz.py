"""The parsers that bus has of its own: any input gives a result or a `BusError`, never a crash."""

import json

import tomlkit
from hypothesis import given, settings
from hypothesis import strategies as st

from bus import BusError, hosts, text
from bus import settings as user_settings
from bus.cli import envelopes, sending
from bus.hosts import claude_transcript
from bus.hosts.transcripts import lines_backwards
from bus.mail import agents, reservations
from bus.store import jsontext

NUMBERS = st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False, allow_infinity=False)


def documents(keys, leaves):
    return st.recursive(
        leaves | st.booleans() | NUMBERS | st.text(max_size=8),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=4),
        max_leaves=10,
    )


def or_refusal(function, *arguments):
    try:
        return function(*arguments)
    except BusError as error:
        assert ";" in str(error) or "must be" in str(error) or "write" in str(error), error
        return None


@given(st.text() | st.from_regex(r"[-+ 0-9_.eE]{1,8}(inf|nan)?[smhdSw ]{0,2}", fullmatch=True))
def test_a_duration_is_a_length_or_is_refused(words):
    length = or_refusal(text.milliseconds, words)
    assert length is None or 0 <= length <= 3650 * 86_400_000


@given(st.text())
def test_a_title_gives_a_valid_name_or_none(title):
    name = agents.slug(title)
    if name and name.casefold() not in agents.RESERVED:
        assert agents.check_name(name) == name


@given(documents(st.text(max_size=4), st.none() | st.text()))
def test_json_through_sqlite_agrees_with_the_standard_library(value):
    assert json.loads(jsontext.dumps(value)) == value == jsontext.loads(json.dumps(value))
    assert len(jsontext.dumps(value).splitlines()) == 1


@given(st.lists(st.text("/*?.~ab\0 ", max_size=12), min_size=2, max_size=2))
def test_reservations_overlap_symmetrically_or_are_refused(pair):
    first, second = (or_refusal(reservations.pattern_of, words) for words in pair)
    if first and second:
        assert reservations.overlap(first, second) == reservations.overlap(second, first)
        assert reservations.overlap(first, first)


def test_an_envelope_is_sent_or_refused(home):
    keys = st.sampled_from(
        [
            "to",
            "queue",
            "body",
            "kind",
            "subject",
            "reply-to",
            "ttl",
            "tries",
            "priority",
            "wait",
            "me",
            "x",
        ]
    )
    objects = st.dictionaries(keys, documents(keys, st.sampled_from([None, "human", "5m"])))
    contents = st.binary() | st.lists(objects.map(json.dumps)).map("\r\n".join).map(str.encode)
    path = home.project / "envelope"

    def send():
        orders = envelopes.read(str(path), sending.send, None)
        return bus.post_many(map(sending._draft, orders.values()))

    @settings(max_examples=200)
    @given(contents)
    def fuzz(content):
        path.write_bytes(content)
        before = bus.last_id()
        assert bus.last_id() - before == 0 if or_refusal(send) is None else bus.last_id() > before

    with home.api() as bus:
        fuzz()


def test_a_settings_file_is_read_or_refused(home):
    keys = st.sampled_from(
        ["always_wake", "notify", "budget", "agents", "turns", "refill", "ceiling", "x"]
    )

    @settings(max_examples=200)
    @given(st.dictionaries(keys, documents(keys, st.just("2m"))).map(tomlkit.dumps) | st.text())
    def fuzz(content):
        home.configure(content)
        if loaded := or_refusal(user_settings.load):
            assert loaded.budget.refill > 0 and loaded.budget.turns >= 0

    fuzz()


def test_a_transcript_gives_a_verdict_or_none(home):
    keys = st.sampled_from(
        ["parentUuid", "uuid", "type", "timestamp", "attachment", "message", "content", "text"]
    )
    words = st.sampled_from([None, "a", "assistant", "user", "hook_additional_context", "2999"])
    rows = st.dictionaries(keys, documents(keys, words), min_size=3).map(json.dumps)
    path = home.root / "transcript"

    @settings(max_examples=200)
    @given(st.lists(rows | st.text(), max_size=5))
    def fuzz(lines):
        path.write_bytes(content := "\n".join(lines).encode())
        assert list(lines_backwards(str(path))) == content.split(b"\n")[:-1][::-1]
        verdicts = (None, "answered", "present", "missed", "absent")
        assert claude_transcript.sighting(str(path), "mark", 0) in verdicts
        claude_transcript.last_words(str(path)), claude_transcript.users_output(str(path), 2000)

    fuzz()


@given(
    st.lists(st.text("─\u276f \xa0x", max_size=6), max_size=4),
    st.integers(-3, 9),
    st.integers(0, 5),
)
def test_no_screen_passes_for_an_empty_prompt_unless_the_cursors_line_is_one(screen, column, row):
    for name in hosts.MARKERS:
        if hosts.get(name).is_at_empty_prompt(screen, column, row):
            assert "x" not in screen[row]
