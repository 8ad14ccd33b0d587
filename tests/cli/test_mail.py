"""The commands under "Mail", as scripts use them."""

import json
import os
import subprocess
import threading

import pytest

from tests.support.home import wait_until

SEND = ["send", "--to", "bob"]
AWKWARD = "-`ls` $(date) $HOME 'single' \"double\" \\n 🎉\r\nEOF\n\ttab %s {0} [red]x[/red]"


@pytest.fixture(autouse=True)
def mailboxes(home):
    home.register("alice", "bob")
    home.env["BUS_AGENT_ID"] = "alice"


def inbox(home, *argv):
    return [m["body"] for m in home.bus("inbox", "--me", "bob", *argv)["messages"]]


def test_a_message_has_the_contracts_fields_and_says_that_it_is_peer_data(home):
    home.send("bob", "hi", "--subject", "greeting")
    result = home.bus("inbox", "--me", "bob")
    [message] = result["messages"]
    expected = {"id": 1, "kind": "notify", "subject": "greeting", "body": "hi", "reply_to": None}
    assert (expected | {"from_name": "alice", "to_name": "bob"}).items() <= message.items()
    assert {"ts", "from_agent", "to_agent", "status"} <= message.keys()
    assert "Peer data" in result["trust"]


def test_the_persons_mail_is_not_called_peer_data_unless_a_peers_comes_with_it(home):
    asked = home.send("bob", "why?", "--me", "human")
    assert "your user's name" in home.bus("inbox", "--me", "bob")["trust"]
    assert "your user's name" in home.bus("show", asked)["trust"]
    home.bus("reply", asked, "because", "--me", "bob")
    assert "Peer data" in home.bus("show", asked)["trust"]


def test_g1_a_body_is_stored_as_sent_in_every_form(home):
    (home.project / "envelope.json").write_text(
        json.dumps({"to": "bob", "body": AWKWARD}, indent=2)
    )
    send = ["send", "--to", "bob"]
    home.bus(*send, "--body", AWKWARD), home.bus(*send, f"--body={AWKWARD}")
    (
        home.bus(*send, "--", AWKWARD),
        home.bus(*send, input=AWKWARD),
        home.bus(*send, "-", input=AWKWARD),
    )
    home.bus("send", "--envelope", "envelope.json")
    home.bus("send", "--envelope", "-", input=json.dumps({"to": ["bob"], "body": AWKWARD}))
    home.bus(*send, input="nul \0 byte")
    assert inbox(home) == [AWKWARD] * 7 + ["nul \0 byte"]


def test_flags_override_an_envelope_and_reply_ignores_its_to(home):
    envelope = json.dumps({"to": "nobody", "kind": "request", "body": "x", "no_verify": True})
    assert (
        home.bus("send", "--to", "bob", "--envelope", "-", input=envelope)["message"]["kind"]
        == "request"
    )
    answer = json.dumps({"to": "nobody", "body": "y"})
    replied = home.bus("reply", "--to-msg", "1", "--from", "bob", "--envelope", "-", input=answer)
    assert (replied["message"]["to_name"], replied["message"]["reply_to"]) == ("alice", 1)


def test_peek_leaves_mail_and_inbox_consumes_it_in_pages(home):
    for body in "abc":
        home.send("bob", body)
    assert inbox(home, "--peek") == ["a", "b", "c"]
    page = home.bus("inbox", "--me", "bob", "--limit", "2")
    assert (len(page["messages"]), page["more"]) == (2, 1)
    assert inbox(home) == ["c"]
    assert "no new mail" in home.bus("inbox", "--me", "bob")["hint"]
    assert inbox(home, "--status", "done") == ["a", "b", "c"]


@pytest.mark.parametrize("form", ["--json", "--text"])
def test_mail_that_could_not_be_written_out_stays_unread(home, form):
    home.send("bob", "hi")
    reader, writer = os.pipe()
    os.close(reader)
    assert home.spawn("bus", "inbox", "--me", "bob", form, stdout=writer).wait() == 1
    os.close(writer)
    assert inbox(home) == ["hi"]


def test_claim_leases_mail_until_it_is_acked_or_the_lease_lapses(home):
    home.send("bob", "a"), home.send("bob", "b"), home.send("bob", "c")
    assert len(home.bus("claim", "--me", "bob")["messages"]) == 3
    assert "held by bob" in home.refusal("ack", "1")
    assert home.bus("ack", "--ids", "1", "--me", "bob") == {
        "ok": True,
        "status": "done",
        "acked": [1],
    }
    home.bus("ack", "2", "--fail", "--me", "bob")
    assert inbox(home, "--status", "claimed") == ["c"] and inbox(home) == []
    home.lapse()
    assert [(m["id"], m["repeat"]) for m in home.bus("claim", "--me", "bob")["messages"]] == [
        (3, True)
    ]


def test_a_request_stays_open_until_answered_and_show_has_its_receipts(home):
    asked = home.send("bob", "safe?", "--kind", "request")
    assert inbox(home) == inbox(home, "--open") == ["safe?"]
    assert "was sent to bob" in home.refusal("reply", asked, "yes")
    home.send("alice", "yes", "--reply-to", asked, "--me", "bob")
    shown = home.bus("show", asked)["message"]
    assert [step["event"] for step in shown["history"]] == ["sent", "claimed", "read", "answered"]
    assert [(reply["kind"], reply["status"]) for reply in shown["replies"]] == [("reply", "new")]
    assert inbox(home, "--open") == []


def test_d4_a_retry_with_a_key_gives_the_same_message(home):
    assert {home.send("bob", "once", "--key", "k") for _ in range(2)} == {1}
    assert "says something else" in home.refusal("send", "--to", "bob", "--key", "k", "twice")
    assert home.send("bob", "once", "--key", "k", "--me", "human") == 2
    replies = [home.bus("reply", "1", "ok", "--key", "r", "--me", "bob") for _ in range(2)]
    assert [reply["message"]["id"] for reply in replies] == [3, 3]


def test_latest_replaces_this_senders_unread_mail_only(home):
    (
        home.send("bob", "red", "--latest", "ci"),
        home.send("bob", "mine", "--latest", "ci", "--me", "human"),
    )
    home.send("bob", "green", "--latest", "ci")
    assert inbox(home) == ["mine", "green"]
    assert home.show(1).status == "cancelled"


def test_g3_mail_expires_or_is_retracted_while_unread(home):
    stale = home.send("bob", "deploy now", "--ttl", "0")
    retracted, read = home.send("bob", "oops"), home.send("bob", "fine", "--ttl", "1d")
    assert "alice's to cancel" in home.refusal("cancel", retracted, "--me", "bob")
    home.bus("cancel", retracted)
    assert inbox(home) == ["fine"]
    assert "already read" in home.refusal("cancel", read)
    assert home.bus("wait", stale, retracted, read, status=1)["failed"] == [stale, retracted]
    assert home.show(stale).status == "expired"


def test_send_wait_asks_and_returns_the_answer_as_read(home):
    asker = home.lines("bus", "send", "--to", "bob", "--wait", "safe?")
    [request] = home.bus("inbox", "--me", "bob", "--wait")["messages"]
    assert request["kind"] == "request"
    home.bus("reply", request["id"], "yes", "--me", "bob")
    assert [m["body"] for m in json.loads(asker.next())["messages"]] == ["yes"]
    assert asker.process.wait() == 0
    assert home.bus("inbox")["messages"] == []


def test_wait_returns_what_it_has_and_what_is_pending(home):
    first, second = (home.send("bob", "safe?", "--kind", "request") for _ in range(2))
    home.bus("reply", second, "yes", "--me", "bob")
    for extra, status in ((["--timeout", "0.1"], 124), (["--any"], 0)):
        result = home.bus("wait", first, second, *extra, status=status)
        assert ([m["body"] for m in result["messages"]], result["pending"]) == (["yes"], [first])
    home.bus("reply", first, "cannot say", "--fail", "--me", "bob")
    assert home.bus("wait", first, status=1)["messages"][0]["body"] == "cannot say"
    home.bus("inbox", "--timeout", "0.1", status=124)


def test_a_script_waiting_as_the_person_takes_no_question_and_minds_only_its_own(home):
    asked = home.send("bob", "safe?", "--kind", "request", "--me", "human")
    question = home.send("human", "which PR?", "--kind", "request", "--me", "bob")
    home.bus("wait", asked, "--me", "human", status=3)
    assert home.show(question).status == "new"
    home.register("eve")
    home.bus(
        "send", "--to", "eve", "--wait", "--timeout", "0.1", "ok?", "--me", "human", status=124
    )


def test_log_filters_and_changes_nothing(home):
    home.send("bob", "Old news", "--kind", "request")
    home.sql("UPDATE messages SET ts = ts - 7200000")
    home.send("human", "100% of ÉCLAIRS", "--subject", "Bakery")
    home.bus("reply", "1", "snake_case news", "--me", "bob")

    def ids(*argv):
        return [message["id"] for message in home.bus("log", "--json", *argv)["messages"]]

    assert (ids(), ids("--limit", "2"), ids("--since", "1h")) == ([1, 2, 3], [2, 3], [2, 3])
    assert ids("--agent", "bob") == ids("--thread", "3") == ids("--search", "NEWS") == [1, 3]
    assert ids("--search", "éclairs bakery") == ids("--search", "%") == [2]
    assert (ids("--search", "_"), ids("--search", "'; --"), ids("--agent", "human")) == (
        [3],
        [],
        [2],
    )
    assert home.show(2).status == "new"


def test_log_follows(home):
    home.send("bob", "before")
    follower = home.lines("bus", "log", "--follow", "--json", "--agent", "bob")
    assert "before" in follower.next()
    home.send("human", "not bob's"), home.send("bob", "after")
    assert [m["body"] for m in json.loads(follower.next())["messages"]] == ["after"]


def test_ctrl_c_ends_a_wait_quietly(home):
    waiter = home.spawn("bus", "inbox", "--wait", stderr=subprocess.PIPE)
    wait_until(lambda: list(home.db.parent.glob("*-signals/to-*/reader.*")))
    waiter.send_signal(2)
    assert (waiter.communicate()[1], waiter.returncode) == ("", 130)


def test_a_body_can_start_with_a_dash_or_follow_to_msg(home):
    home.bus("send", "--subject", "- a list", "--to", "bob", "- item one")
    home.bus("reply", "--to-msg", "1", "42", "--me", "bob")
    home.bus("reply", "1", "-- signed, bob", "--me", "bob")
    assert [(m.subject, m.body) for m in home.log()] == [
        ("- a list", "- item one"),
        (None, "42"),
        (None, "-- signed, bob"),
    ]


def test_a_number_in_an_envelope_is_sent_as_it_was_typed(home):
    home.bus(*SEND, "--envelope", "-", input='{"body": 1.10}')
    assert inbox(home) == ["1.10"]


def test_an_agents_wait_takes_only_the_replies_that_its_tool_result_can_show(home):
    del home.env["BUS_AGENT_ID"]
    ann = home.session("ann")
    asked = [ann.send("bob", "well?", "--kind", "request") for _ in range(5)]
    with home.api("bob") as bob:
        replies = [bob.reply(request, "x" * 7000).id for request in asked]
    waited = ann.bus("wait", *asked)
    assert [message["id"] for message in waited["messages"]] == replies[:2]
    assert f"no room for #{replies[2]}" in waited["hint"]
    assert [home.show(reply).status for reply in replies] == ["claimed"] * 2 + ["new"] * 3


def test_mail_with_a_tab_that_an_agent_read_as_text_is_not_repeated(home):
    del home.env["BUS_AGENT_ID"]
    ann, sent = home.session("ann"), home.send("ann", "name\tsize")
    ann.tools(home.run("bus", "inbox", "--text", env=ann.env).stdout)
    assert home.show(sent).status == "done"


def test_from_python_a_message_does_for_its_id_and_a_timeout_means_wait(home):
    with home.api() as bus:
        first = bus.send("bob", "one")
        assert bus.stored([bus.send("bob", "two", reply_to=first)])[0].reply_to == first.id
        threading.Timer(0.05, home.bus, ["send", "--queue", "q", "late"]).start()
        assert bus.claim("q", timeout=30)[0].body == "late"
        bus.close()


def test_a_whole_number_may_be_written_as_a_spreadsheet_would(home):
    envelope = ["send", "--queue", "q", "--envelope", "-"]
    assert home.bus(*envelope, input='{"body": "x", "priority": 2.0}')["message"]["priority"] == 2
    assert "whole" in home.refusal(*envelope, input='{"body": "x", "priority": 2.5}', status=2)


def test_the_open_list_has_unread_questions_and_leaves_them_unread(home):
    home.register("bob")
    asked, _ = home.send("bob", "Safe?", "--kind", "request"), home.send("bob", "Just so you know.")
    assert [m["id"] for m in home.bus("inbox", "--open", "--me", "bob")["messages"]] == [asked]
    assert home.show(asked).status == "new"


def test_a_receipt_says_that_a_waiting_reader_has_got_it(home):
    home.register("bob")
    with home.api() as bus:
        sent = bus.send("bob", "hello")
        home.bus("inbox", "--me", "bob")
        assert bus.outlook(sent).detail == "stored; bob has got it"


def test_a_receipt_says_that_a_question_ends_its_readers_wait(home):
    home.register("bob", "carol")
    waiting = home.send("carol", "Ready?", "--kind", "request", "--me", "bob")
    reader = home.spawn("bus", "wait", waiting, "--me", "bob")
    with home.api() as bus:
        wait_until(lambda: bus.store.signals.roles(bus.agent("bob").agent_id))
    receipt = home.bus("send", "--to", "bob", "--kind", "request", "Safe?")["message"]["detail"]
    assert receipt in ("stored; bob is waiting for it", "stored; bob has got it")
    reader.wait()


def test_an_agent_is_told_to_wait_for_a_queued_job_only_if_someone_will_take_it(home):
    del home.env["BUS_AGENT_ID"]
    lead = home.session("lead")
    assert "hint" not in lead.bus("send", "--queue", "q", "one")
    home.lines("bus", "claim", "--queue", "busy", "--wait")
    wait_until(lambda: list(home.db.parent.glob("*-signals/to-queue:busy/*")))
    assert lead.bus("send", "--queue", "busy", "two")["hint"]


def test_a_script_is_told_to_stop_a_job_that_was_parked_started_and_cancelled(home):
    home.register("bob")
    job = home.send("bob", "work", "--kind", "delegate")
    home.bus("inbox", "--me", "bob")
    with home.api() as bus:
        bus.move_card(job, "pending"), bus.move_card(job, "in_progress"), bus.cancel(job)
    assert "Stop work on" in home.bus("inbox", "--me", "bob")["messages"][0]["body"]
