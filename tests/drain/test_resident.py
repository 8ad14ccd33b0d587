"""The resident process, asked as the mod asks it."""

import time

import pytest

from bus.store import error_log
from tests.support.home import wait_until
from tests.support.played_mod import PlayedMod


@pytest.fixture
def bob(home):
    return PlayedMod(home, "bob")


def test_a_frame_tells_a_messages_age_as_of_now_and_not_of_the_last_event(home, bob):
    bob.event("Stop")
    home.send("bob", "hello")
    sent_at = time.time()
    wait_until(lambda: time.time() - sent_at > 1.1, "the message to be a second old")
    head = bob.event("UserPromptSubmit", prompt="go on")["context"].splitlines()[1]
    assert int(head.removesuffix("s ago").rpartition(" ")[2]) >= 1


def test_arming_is_confirmed_by_a_prompt_that_also_takes_over_another_mailbox(home, bob):
    home.register("carol")
    bob.session.title = "carol"
    assert bob.event("UserPromptSubmit", prompt="/bus")["notice"] == "bus: mail now wakes carol"


def test_a_tool_call_with_no_mail_waits_for_no_writer(home, bob):
    bob.event("UserPromptSubmit", prompt="go on"), bob.ask()
    with home.api() as bus, bus.store.write():
        bob.event("PostToolBatch", tool_calls=[])
    assert home.errors() == ""


def test_half_an_emoji_does_not_cost_a_message(home, bob):
    bob.ask(tool="send", input={"to": "human", "body": "cut \ud83d"})
    assert [message.body for message in home.log()] == ["cut ?"]


def test_a_call_that_is_asked_again_is_sent_once(home, bob):
    call = {"tool": "send", "input": {"to": "human", "body": "hello"}, "call": "toolu_1"}
    assert "result" in bob.ask(**call) and "result" in bob.ask(**call)
    assert len(home.log()) == 1


@pytest.mark.parametrize(
    ("tool", "given"),
    [
        ("send", {"to": "nobody", "body": "x"}),
        ("send", {"to": "", "body": "x"}),
        ("send", {"to": "human", "body": ""}),
        ("send", {"to": "human", "body": "x" * 5_000_000}),
        ("send", {"to": "human", "body": "x", "kind": ["request"]}),
        ("send", {"queue": "q", "body": "x", "after": [2**70]}),
        ("reply", {"id": 2**70, "body": "x"}),
        ("reply", {"id": "1", "body": "x"}),
        ("reply", {"id": 1, "body": "x", "failed": True}),
    ],
    ids=lambda value: ascii(value)[:60],
)
def test_bad_input_to_a_tool_is_refused_in_words(home, bob, tool, given):
    assert bob.ask(tool=tool, input=given)["error"].startswith("bus: ")
    assert bob.ask() == {"id": 1} and home.log() == [] and home.errors() == ""


@pytest.mark.parametrize(
    "line",
    ["", "words", "[]", "null", "{}", '{"id": []}', '{"event": {}}', "[" * 100_000],
    ids=lambda line: line[:20],
)
def test_a_line_that_is_no_request_is_logged_and_the_next_is_answered(home, bob, line):
    print(line, file=bob.lines.process.stdin, flush=True)
    assert bob.ask() == {"id": 1}
    assert "not a JSON object with an id" in home.errors()


@pytest.mark.parametrize("field", ["event", "note", "tool", "input", "call", "replyTool", "role"])
def test_a_field_of_the_wrong_type_is_refused_in_words(bob, field):
    assert f"`{field}` has the wrong type" in bob.ask(**{field: [1]})["error"]
    assert bob.ask() == {"id": 1}


def test_an_unexpected_error_is_logged_with_a_traceback_that_doctor_leaves_out(home, bob):
    bob.ask(event={})
    assert "KeyError" in home.errors() and 'resident.py", line ' in home.errors()
    said = home.run("bus", "doctor").stdout
    assert "1 logged error" in said and "resident.py" not in said


def test_a_traceback_has_the_causes_and_none_of_their_secrets(home):
    home.bus("init")
    try:
        try:
            int("hunter2")
        except ValueError as cause:
            raise KeyError("hunter2") from cause
    except KeyError as error:
        error_log.write_error(str(home.db), "here", error, lambda s: s.replace("hunter2", "***"))
    assert "Traceback of ValueError" in home.errors() and "hunter2" not in home.errors()
