"""Bad input to the mail commands, and their limits."""

import os
import pty
import subprocess

import pytest

from bus import Draft, LimitError, UsageError
from bus.messages import storage
from tests.cli.test_mail import SEND, inbox, mailboxes  # noqa: F401


@pytest.mark.parametrize(
    ("argv", "stdin", "status", "words"),
    [
        (["sned"], b"", 2, "No such command"),
        ([*SEND, "--bdoy", "x"], b"", 2, "--body"),
        (["send", "x"], b"", 2, "--to NAME or --queue"),
        ([*SEND, "--queue", "q", "x"], b"", 2, "--to NAME or --queue"),
        (["send", "--to", "", "x"], b"", 2, "--to is empty"),
        (["send", "--to", "bus", "x"], b"", 1, "only sends"),
        ([*SEND, "two", "words"], b"", 2, "extra argument"),
        ([*SEND, "x", "--body", "y"], b"", 2, "given twice"),
        ([*SEND, ""], b"", 2, "body is empty"),
        (SEND, b" \r\n", 2, "body is empty"),
        (SEND, b"x" * (2**20 + 1), 1, "1 MiB"),
        (SEND, b"caf\xe9", 2, "not UTF-8"),
        ([*SEND, b"caf\xe9"], b"", 2, "not UTF-8"),
        (["send", "--to", b"caf\xe9", "x"], b"", 2, "not UTF-8"),
        ([*SEND, "x", "--subject", "s" * 201], b"", 1, "limit of 200"),
        ([*SEND, "x", "--kind", "gossip"], b"", 2, "use one of notify"),
        ([*SEND, "x", "--ttl", "soon"], b"", 2, "90s, 5m"),
        ([*SEND, "x", "--ttl", "nan"], b"", 2, "90s, 5m"),
        ([*SEND, "x", "--wait", "--timeout", "soon"], b"", 2, "90s, 5m"),
        ([*SEND, "x", "--reply-to", "9" * 30], b"", 1, "no message"),
        ([*SEND, "x", "--me", "nobody"], b"", 1, "no agent 'nobody'"),
        ([*SEND, "--envelope", "-"], b'{"body": "x",}', 2, "line 1 is not JSON"),
        ([*SEND, "--envelope", "-"], b'{"body": "a", "body": "b"}', 2, "appears twice"),
        ([*SEND, "--envelope", "-"], b"", 2, "envelope is empty"),
        ([*SEND, "--envelope", "-"], b"[" * 100_000, 2, "too deep"),
        ([*SEND, "--envelope", "-"], b'{"body": {"a": 1}}', 2, "must be a string"),
        ([*SEND, "--envelope", "-"], b'{"body": "\\ud83d"}', 2, "not UTF-8"),
        ([*SEND, "--envelope", "missing.json"], b"", 2, "cannot read missing.json"),
        (["register", "--name", "a b"], b"", 2, "try 'a-b'"),
        (["register", "--name", "Human"], b"", 2, "reserved"),
        (["register", "--name", "n" * 65], b"", 1, "at most 64"),
        (["show", "5"], b"", 1, "no message #5"),
        (["reply", "hello"], b"", 2, "name one message"),
        (["inbox", "--limit", "0"], b"", 2, "from 1 to"),
        (["wait"], b"", 2, "nothing to wait for"),
        (["ack", "--ids", "1,x"], b"", 2, "give the ids"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_input_gets_one_clear_line_and_stores_nothing(home, argv, stdin, status, words):
    assert words in home.refusal(*argv, input=stdin, status=status)
    assert home.log() == []


def test_send_never_hangs_on_a_terminal_a_silent_pipe_or_an_endless_one(home):
    (_, terminal), (silent, held) = pty.openpty(), os.pipe()
    endless = home.spawn("yes", stdout=subprocess.PIPE).stdout
    dripping = home.spawn(
        "sh", "-c", "while echo x; do sleep 1; done", stdout=subprocess.PIPE
    ).stdout
    causes = {
        terminal: "a terminal",
        silent: "but silent",
        endless: "1 MiB",
        dripping: "not closed",
    }
    senders = {
        c: home.spawn("bus", *SEND, stdin=s, stderr=subprocess.PIPE) for s, c in causes.items()
    }
    os.mkfifo(home.project / "pipe")
    senders["pipe is open"] = home.spawn("bus", *SEND, "--envelope", "pipe", stderr=subprocess.PIPE)
    for cause, sender in senders.items():
        assert cause in sender.communicate(timeout=30)[1] and sender.returncode
    os.close(held)
    assert home.log() == []


def test_the_largest_body_goes_through_whole(home):
    body = "é" * 2**19
    home.bus(*SEND, input=body)
    assert inbox(home) == [body]


def test_a_full_mailbox_refuses_mail_but_not_an_outcome(home, monkeypatch):
    monkeypatch.setattr(storage, "MAX_UNREAD", 3)
    with home.api("alice") as alice, home.api("bob") as bob:
        job = bob.send("alice", "work", kind="delegate")
        alice.post_many([Draft(to="bob", body="x")] * 3)
        with pytest.raises(LimitError, match="limit of 3 unread"):
            alice.send("bob", "x")
        alice.reply(job.id, "done")
        assert bob.unread() == 4


def test_an_agents_envelope_must_be_inside_its_project(home):
    agent = home.session("agent")
    (home.home / "secret.json").write_text('{"body": "secret"}')
    (home.project / "link.json").symlink_to(home.home / "secret.json")
    for path in ("link.json", "../home/secret.json"):
        assert "outside the project" in home.refusal(*SEND, "--envelope", path, env=agent.env)


def test_the_api_names_an_argument_of_the_wrong_type(home):
    with home.api() as bus:
        for call in (lambda: bus.send("bob", b"x"), lambda: bus.show("1"), lambda: bus.wait([1])):
            with pytest.raises(UsageError):
                call()


def test_an_empty_name_and_a_second_body_are_refused(home):
    sent = home.send("human", "yours")
    assert "--me is empty" in home.refusal("inbox", "--me", "", status=2)
    home.refusal("send", "--to", "bob", "--body", "first", "- second item", status=2)
    assert [(message.id, message.status) for message in home.log()] == [(sent, "new")]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"body": "x", "subjet": "y"}, "no 'subjet'"),
        ({}, "empty"),
        ({"body": "x", "tries": 1.5}, "whole"),
    ],
)
def test_a_mistaken_draft_is_refused(home, fields, cause):
    with home.api() as bus, pytest.raises(UsageError, match=cause):
        bus.post(Draft(queue="q", **fields))
