"""Monitor files, and what streams and monitors read."""

import json
import tempfile

from hypothesis import given
from hypothesis import strategies as st

from bus.watch import redaction, subprocesses
from bus.watch.monitors import definition, diffs, globs, schema
from bus.watch.monitors.sources import responses
from tests.fuzz.inputs import SIGNS, mangled, or_refusal

WATCHES = [
    {"type": "file-fingerprint", "globs": ["a/*"], "cwd": "a", "interval": "1s"},
    {"type": "api-poll", "url": "http://a", "auth": {"type": "bearer", "token-env": "A"}},
    {"type": "command-poll", "command": ["sh", "a"], "cwd": "~", "env": {"A": "a"}},
    {"type": "schedule", "cron": "0 9 * * 1", "timezone": "UTC"},
]


def test_a_monitor_file_is_read_or_has_a_problem(home):
    notify = {"strategy": "rollup", "window": "0 9 * * 1"}
    fronts = st.one_of(*(mangled({"watch": watch}) for watch in WATCHES))
    fronts |= mangled({"watch": WATCHES[0], "urgency": "low", "notify": notify})
    contents = (fronts.map(json.dumps) | SIGNS).map("---\n{}\n---\nDo it.".format).map(str.encode)
    path = home.project / "m.md"

    @given(contents | st.binary())
    def fuzz(content):
        path.write_bytes(content)
        monitor = definition.load(path, str(home.project))
        assert bool(monitor.front) != bool(monitor.problem)
        assert "\n" not in (monitor.problem or "")

    fuzz()


@given(SIGNS.filter(lambda pattern: "\0" not in pattern), st.text("ab.[*", min_size=1, max_size=4))
def test_a_glob_is_refused_or_matches_no_less_beside_another(pattern, name):
    try:
        alone = globs.Globs([globs.check(pattern)], "/top")
    except ValueError as error:
        assert ";" in str(error)
        return
    both = globs.Globs([pattern, "a*"], "/top")
    is_matched = alone.matches(f"/top/{name}") or name.startswith("a")
    assert both.matches(f"/top/{name}") == is_matched


@given(mangled({"tasks": [{"id": 1, "age": 2}], "at": 3}))
def test_a_json_reply_is_the_same_however_it_is_spaced_or_ordered(document):
    collection = {"path": "$.tasks", "key": "id", "ignore-paths": ["age"]}
    for more in ({"ignore-paths": ["at.x"]}, {"collection": collection}):
        detection = schema.Detection.model_validate({"strategy": "json-diff"} | more)
        spellings = json.dumps(document), json.dumps(document, indent=1, sort_keys=True)
        one, other = (or_refusal(responses.items, "k", s, True, detection, str) for s in spellings)
        assert one == other


@given(*[st.lists(st.sampled_from(["a", "b", "", "--", "@@", "++ c"]), max_size=8)] * 2)
def test_a_diff_accounts_for_every_line_that_came_or_went(old, new):
    lines = diffs.between(*("".join(f"{line}\n" for line in side) for side in (old, new)))
    come, gone = ([line[1:] for line in lines if line[0] == sign] for sign in "+-")
    assert sorted(old + come) == sorted(new + gone) and bool(lines) == (old != new)


@given(
    st.lists(st.sampled_from([b"\n", b"\r\n", b"\x1b[1m", "é".encode()]) | st.binary(max_size=3))
)
def test_a_streams_lines_are_the_same_wherever_a_read_ends(pieces):
    def lines(padding):
        with tempfile.TemporaryFile(buffering=0) as file:
            file.write(padding + b"".join(pieces)), file.seek(0)
            return [line for read in subprocesses.lines_of(file.fileno()) for line in read]

    assert lines(b"\n") == lines(b" " * (subprocesses.LONGEST_READ - 6) + b"\n")


@given(st.from_regex(r"[A-Za-z0-9_+.-]{8,12}", fullmatch=True), st.lists(SIGNS, max_size=3))
def test_a_secret_in_a_command_is_hidden_among_any_other_words(secret, words):
    for spelling in (["--token", secret], [f"--api-key={secret}"], [f"http://me:{secret}@host"]):
        redact = redaction.Redactor(redaction.in_command([*words, *spelling, *words]))
        assert secret not in redact(f"it said {secret}")
