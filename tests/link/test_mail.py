"""Addresses, replies and receipts across machines."""

import pytest

from bus import Draft
from bus.errors import NotFoundError, UsageError
from bus.link import incoming, outgoing
from bus.messages import delivery, storage
from bus.messages.model import MAX_BODY
from tests.link.shuttle import sync


def test_mail_is_marked_with_its_machine_and_stays_unread_until_it_is_read_there(laptop, box):
    sent = laptop["alice"].send("Bob@BOX", "hello", subject="greeting", urgency="low")
    sync(laptop, box)
    assert laptop.show(sent).status == "new"
    (got,) = box["bob"].inbox()
    assert (got.from_name, got.subject, got.body) == ("alice@laptop", "greeting", "hello")
    assert got.urgency == "low"
    sync(laptop, box)
    assert [step["event"] for step in laptop.show(sent).history] == ["sent", "read"]
    assert [m.id for m in laptop.log(agent="bob@box")] == [sent.id]


def test_a_request_stays_open_until_its_answer_which_wakes_the_asker(laptop, box):
    asked = laptop["alice"].send("bob@box", "ready?", kind="request")
    sync(laptop, box)
    (got,) = box["bob"].inbox()
    sync(laptop, box)
    assert laptop.show(asked).read_at and laptop.show(asked).is_open
    box["bob"].reply(got, "yes")
    box.carry_to(laptop)
    (answer,) = laptop["alice"].wait(asked, timeout=0).messages
    assert (answer.body, answer.from_name, answer.reply_to) == ("yes", "bob@box", asked.id)
    assert answer.lane == delivery.ANSWER
    assert not laptop.show(asked).is_open


def test_a_declined_request_fails_under_the_askers_own_id(laptop, box):
    asked = laptop["alice"].send("bob@box", "ready?", kind="request")
    sync(laptop, box)
    box["bob"].reply(box["bob"].inbox()[0], "no", fail=True)
    sync(laptop, box)
    waited = laptop["alice"].wait(asked, timeout=0)
    assert waited.failed == [asked.id]
    assert waited.messages[0].subject == f"failed: #{asked.id}"


def test_a_thread_holds_together_on_both_machines(laptop, box):
    first = laptop["alice"].send("bob@box", "one")
    laptop["alice"].send("bob@box", "two", reply_to=first.id)
    sync(laptop, box)
    root, second = box["bob"].inbox()
    box["carol"].send("alice@laptop", "three", reply_to=second.id)
    sync(laptop, box)
    assert [m.body for m in laptop.log(thread=first.id)] == ["one", "two", "three"]
    assert [m.body for m in box.log(thread=root.id)] == ["one", "two", "three"]


def test_an_answer_finds_an_asker_that_has_been_renamed(laptop, box):
    asked = laptop["alice"].send("bob@box", "ready?", kind="request")
    sync(laptop, box)
    laptop["alice"].register("alicia")
    box["bob"].reply(box["bob"].inbox()[0], "yes")
    sync(laptop, box)
    assert [(m.to_name, m.reply_to) for m in laptop["alicia"].inbox()] == [("alicia", asked.id)]


@pytest.mark.parametrize("kind", ["notify", "request", "delegate"])
def test_an_unknown_remote_name_comes_back_as_a_failure(laptop, box, kind):
    sent = laptop["alice"].send("nobody@box", "hello", kind=kind)
    assert "not listed there" in laptop["alice"].outlook(sent).detail
    sync(laptop, box)
    waited = laptop["alice"].wait(sent, timeout=0)
    (notice,) = waited.messages
    assert (waited.failed, notice.reply_to) == ([sent.id], sent.id)
    assert "box refused it: it has no agent 'nobody'" in notice.body
    assert "nobody@box" not in [agent.name for agent in laptop["alice"].agents()]


def test_a_bus_that_was_never_linked_refuses_other_machines(home):
    for address in (["--to", "bob@box"], ["--to", "@all@box"], ["--queue", "tests@box"]):
        assert "this bus is not linked" in home.refusal("send", *address, "hello")
    assert home.log() == []


@pytest.mark.parametrize(
    ("target", "error", "words"),
    [
        ("bob@bxo", NotFoundError, "known: box"),
        ("bob@", NotFoundError, "no machine ''"),
        ("bob@far@box", UsageError, "must be letters"),
        ("queue:tests@box", UsageError, "must be letters"),
        ("bus@box", NotFoundError, "only sends"),
        ("@nobody@box", NotFoundError, "reaches no live agent"),
        ("@project@box", UsageError, "for this machine"),
    ],
)
def test_an_address_that_can_reach_nobody_is_refused_at_once(laptop, box, target, error, words):
    with pytest.raises(error, match=words):
        laptop["alice"].send(target, "hello")
    assert laptop.log() == []


def test_a_machines_own_name_means_this_bus(laptop, box):
    assert laptop["human"].send("alice@laptop", "hello").to_name == "alice"
    assert laptop["human"].enqueue("tests@laptop", "run").queue == "tests"
    assert len(laptop.log(agent="alice@laptop")) == 1


def test_the_person_on_another_machine_can_be_written_to(laptop, box):
    box["bob"].send("Human@laptop", "look at this")
    sync(laptop, box)
    assert [m.body for m in laptop["human"].inbox()] == ["look at this"]


def test_groups_stay_local_unless_addressed_with_a_machine(laptop, box):
    laptop["alice"].join("team")
    box["bob"].join("team")
    laptop.hear(box)

    def reached(target):
        return [copy.to_name for copy in laptop["human"].send(target, "hello").copies]

    assert reached("@team") == reached("@all") == ["alice"]
    assert reached("@team@box") == ["bob@box"]
    assert reached("@all@box") == ["bob@box", "carol@box"]
    box["bob"].leave("team")
    laptop.hear(box)
    with pytest.raises(NotFoundError):
        reached("@team@box")


def test_nobody_can_act_as_a_remote_agent_or_work_a_remote_queue(laptop, box):
    laptop["alice"].enqueue("tests@box", "run")
    assert "nobody can act as" in laptop.refusal("inbox", "--me", "bob@box")
    for action in (laptop["alice"].claim, laptop["alice"].join):
        with pytest.raises(UsageError):
            action("tests@box")


def test_mail_cancelled_before_it_leaves_never_crosses(laptop, box):
    laptop["alice"].cancel(laptop["alice"].send("bob@box", "oops"))
    assert laptop.payloads(box) == []


def test_cancel_withdraws_unread_mail_on_the_other_machine(laptop, box):
    sent = laptop["alice"].send("bob@box", "oops")
    sync(laptop, box)
    laptop["alice"].cancel(sent)
    sync(laptop, box)
    assert box["bob"].inbox() == []
    assert box.log()[-1].note == "on laptop, alice cancelled it"


def test_a_cancel_that_comes_too_late_says_so(laptop, box):
    sent = laptop["alice"].send("bob@box", "oops")
    sync(laptop, box)
    box["bob"].inbox()
    laptop["alice"].cancel(sent)
    sync(laptop, box)
    assert laptop.show(sent).status == "cancelled"
    assert "but it was read on box" in laptop.show(sent).note


def test_the_latest_replaces_earlier_mail_that_has_crossed(laptop, box):
    laptop["alice"].send("bob@box", "red", latest="ci")
    sync(laptop, box)
    laptop["alice"].send("bob@box", "green", latest="ci")
    incoming.receive(box.store, laptop.payloads(box)[:1])
    assert [m.body for m in box["bob"].inbox()] == ["green"]


def test_a_time_to_live_runs_on_the_other_machine_too(laptop, box):
    sent = laptop["alice"].send("bob@box", "soon", ttl="1h")
    sync(laptop, box)
    assert box["bob"].peek()[0].expires_at == sent.expires_at
    box.run_out_of_time()
    sync(laptop, box)
    assert laptop.show(sent).status == "expired"


def test_repeats_and_gaps_leave_each_message_once_and_in_order(laptop, box):
    for word in ("one", "two", "three"):
        laptop["alice"].send("bob@box", word)
        packets = laptop.payloads(box)
    incoming.receive(box.store, [packets[0], packets[2], packets[0]])
    assert [m.body for m in box["bob"].peek()] == ["one"]
    incoming.receive(box.store, packets * 2)
    assert [m.body for m in box["bob"].inbox()] == ["one", "two", "three"]


@pytest.mark.parametrize("sign", ["x", "\U0001f68c", "\x00\r\n" + "." * 13])
def test_the_largest_body_crosses_whatever_it_is_made_of(laptop, box, sign):
    body = sign * (MAX_BODY // len(sign.encode()))
    laptop["alice"].send("bob@box", body)
    for payload in laptop.payloads(box):
        incoming.receive(box.store, [payload])
    assert box["bob"].inbox()[0].body == body


def test_a_full_mailbox_sends_back_only_what_does_not_fit(laptop, box, monkeypatch):
    ids = laptop["alice"].post_many(Draft(to="bob@box", body=str(n)) for n in range(3))
    monkeypatch.setattr(storage, "MAX_UNREAD", 2)
    sync(laptop, box)
    assert [m.body for m in box["bob"].peek()] == ["0", "1"]
    assert [laptop.show(n).status for n in ids] == ["new", "new", "failed"]
    assert "over the limit" in laptop.show(ids[2]).note


def test_an_awaited_answer_gets_into_a_full_mailbox(laptop, box, monkeypatch):
    asked = laptop["alice"].send("bob@box", "ready?", kind="request")
    sync(laptop, box)
    box["bob"].reply(box["bob"].inbox()[0], "yes")
    monkeypatch.setattr(storage, "MAX_UNREAD", 0)
    sync(laptop, box)
    assert [m.body for m in laptop["alice"].wait(asked, timeout=0).messages] == ["yes"]


def test_gc_keeps_a_message_until_its_receipt_has_left(laptop, box):
    sent = laptop["alice"].send("bob@box", "hello")
    sync(laptop, box)
    box["bob"].inbox()
    assert box["bob"].gc(keep=0)["pruned"] == 0
    sync(laptop, box)
    assert laptop.show(sent).status == "done"
    assert box["bob"].gc(keep=0)["pruned"] == 1
    assert box.sql("SELECT * FROM crossings") == []


def test_looking_for_receipts_costs_nothing_for_finished_mail(laptop, box):
    def steps():
        counted = []
        box.store.connection.set_progress_handler(lambda: bool(counted.append(1)), 1)
        box.store.rows(outgoing.SQL["changed"])
        box.store.connection.set_progress_handler(None)
        return len(counted)

    laptop["alice"].send("carol@box", "left unread")
    sync(laptop, box)
    before = steps()
    laptop["alice"].post_many([Draft(to="bob@box", body="history")] * 600)
    sync(laptop, box)
    assert len(box["bob"].inbox()) == 600
    sync(laptop, box)
    assert steps() < before + 20
