"""The journal of a relayed host, and the readers of its notes and events."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bus import hosts
from bus.hosts import failures, journal
from bus.hosts.journal_meter import JournalMeter
from tests.fuzz.inputs import ANYTHING, mangled

FRAME = "<bus-mail a1>\n> hello\n</bus-mail a1>"


@pytest.fixture
def path(root):
    return journal.path_of("pi", "s1")


@pytest.mark.parametrize(
    ("story", "finding"),
    [
        ("with answer", "answered"),
        ("with error with answer", "answered"),
        ("with error", "present"),
        ("with interrupted", "present"),
        ("with error without answer", "missed"),
        ("without answer", "missed"),
        ("answer", "absent"),
    ],
)
def test_mail_is_read_only_if_a_request_that_held_it_was_answered(path, story, finding):
    requests = {"with": {"type": "request", "contexts": [FRAME]}, "without": {"type": "request"}}
    for step in story.split():
        journal.add(path, requests.get(step, {"type": step}))
    assert journal.check(path, "<bus-mail a1>", 1) == finding
    assert "hello" not in Path(path).read_text()


def test_a_long_sessions_journal_stays_small_and_loses_nothing_that_it_spent(path):
    meter = JournalMeter("pi")
    for number in range(1, 401):
        journal.add(path, {"type": "request", "contexts": [FRAME]})
        journal.add(path, {"type": "answer", "words": "w" * 9000, "tokens": 3, "cost_usd": 0.5})
        assert os.path.getsize(path) < 600_000
        if number % 50 == 0:
            usage = meter.read("s1")
            assert (usage.tokens, usage.cost_usd) == (3 * number, number / 2)
    assert journal.check(path, "<bus-mail a1>", 1) == "answered"
    assert os.stat(path).st_mode & 0o077 == 0


def test_a_model_with_no_price_gives_no_cost_once_it_has_used_tokens(path):
    journal.add(path, {"type": "spent", "cost_usd": 0})
    assert JournalMeter("pi").read("s1").cost_usd == 0
    journal.add(path, {"type": "spent", "cost_usd": 0, "tokens": 9})
    assert JournalMeter("pi").read("s1").cost_usd is None


def test_a_new_session_removes_the_journals_that_have_long_been_silent(path):
    journal.add(path, {"type": "answer"})
    journal.add(recent := journal.path_of("pi", "s2"), {"type": "answer"})
    os.utime(path, (0, time.time() - 31 * 86_400))
    journal.add(journal.path_of("pi", "s3"), {"type": "answer"})
    assert not os.path.exists(path) and os.path.exists(recent)


def test_half_a_line_does_not_spoil_the_next_note(path):
    journal.add(path, {"type": "spent", "tokens": 1})
    with open(path, "a") as file:
        file.write('{"timestamp": "2')
    journal.add(path, {"type": "spent", "tokens": 2})
    assert JournalMeter("pi").read("s1").tokens == 3


def test_an_answer_counts_whatever_arguments_its_model_made_up(path):
    @given(ANYTHING)
    def fuzz(arguments):
        journal.add(path, {"type": "answer", "calls": [["bash", arguments]]})
        kind, call = next(hosts.get("pi").transcript.recent(path))
        assert kind == "call" and call.startswith("bash(") and "\n" not in call

    fuzz()


def test_no_note_that_is_taken_spoils_the_journal_for_its_readers(path):
    good = {"session_id": "s1", "type": "answer", "at": 1, "tokens": 1, "cost_usd": 0.1}
    good |= {"words": "w", "contexts": [FRAME], "calls": [["bash", {"command": "ls"}]]}
    host = hosts.get("pi")

    @given(mangled(good) | mangled(good | {"type": "denied"}))
    def fuzz(note):
        try:
            host.take_note(note)
        except Exception:  # The resident logs it, and goes on.
            assert note != good
        assert all(isinstance(words, str) for _, words in host.transcript.recent(path))
        assert host.launching.meter("").read("s1").tokens >= 0
        assert journal.last_type(path, 0) in (None, "answer")
        assert journal.check(path, "<bus-mail a1>", 0) == "absent"

    fuzz()


def test_the_resident_answers_every_event_and_then_still_delivers(home):
    common = {"session_id": "s1", "cwd": str(home.project), "title": "ann", "tools": ["bash"]}
    common |= {"command": ["pi", "--tools", "bash"]}
    fields = {
        "start": {"source": "startup"},
        "prompt": {"prompt": "hello", "is_typed": True},
        "edit": {"path": "/a"},
        "tools": {"tool_output": "out"},
        "unanswered_dialog": {"call": "Sure?"},
        "stop": {"last_assistant_message": "ok"},
        "failure": {"error": {"status": 529, "words": "overloaded"}},
    }
    events = {kind: common | {"hook_event_name": kind} | own for kind, own in fields.items()}
    start = "import bus.resident as r; r.main('pi', 'once')"
    resident = home.lines(sys.executable, "-c", start, stdin=subprocess.PIPE)

    def ask(event):
        print(json.dumps({"id": 7, "event": event}), file=resident.process.stdin, flush=True)
        answer = json.loads(resident.next(60))
        assert answer["id"] == 7
        return answer

    @given(st.one_of(*map(mangled, events.values())).filter(lambda event: isinstance(event, dict)))
    def fuzz(event):
        ask(event)

    fuzz()
    ask(events["start"] | {"session_id": "s2", "title": "bob"})
    home.send("bob", "still here")
    assert "> still here" in ask(events["prompt"] | {"session_id": "s2", "title": "bob"})["context"]


@pytest.mark.parametrize(
    ("words", "status", "kind"),
    [
        ('529 {"type":"error"}', None, "outage"),
        ('{"type":"error","error":{"type":"api_error"}}', 200, "outage"),
        ("stream ended before message_stop", 200, "outage"),
        ("Connection error.", None, "outage"),
        ("You have hit your usage limit.", None, "outage"),
        ("429 insufficient_quota", 429, "account"),
        ("No API key for provider: anthropic", None, "account"),
        ("no", 401, "account"),
        ("400 prompt is too long: 250000 tokens", 400, "request"),
        ("400 the timeout parameter is not known", None, "unknown"),
        ("400 You have reached your specified API usage limits.", 400, "account"),
        ("400 You're out of extra usage. Add more and keep going.", None, "account"),
        ("400 This organization has been disabled.", None, "account"),
        ("Token is expired. To refresh this SSO session run 'aws sso login'.", None, "account"),
        ("402 Payment Required", None, "account"),
        ("408 Request Timeout", None, "outage"),
        ("400 <html><body><h1>Blocked by your network</h1></body></html>", None, "unknown"),
        ("Some error that nobody has seen", None, "unknown"),
        ("The model refused", 200, "request"),
    ],
)
def test_an_error_is_sorted_by_its_status_or_its_words(words, status, kind):
    assert failures.of_error(words, status=status).kind == kind


@pytest.mark.parametrize(
    ("words", "seconds"),
    [("Try again in ~12 min.", 720), ("reset after 1h2m3s", 3723), ("retry in 7.5s", 7.5)],
)
def test_an_error_says_when_a_limit_lifts(words, seconds):
    before = time.time()
    assert before - 1 <= failures.of_error(words).resets_at / 1000 - seconds <= time.time()


@given(st.lists(st.sampled_from(["retry in ", "9" * 200, "1", ".", "h", "ms", " "])).map("".join))
def test_any_error_is_sorted(words):
    assert failures.of_error(words).words == words
