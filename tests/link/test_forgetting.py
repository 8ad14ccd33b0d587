"""Open mail with a machine that is given up, or replaced, ends on both sides."""

import pytest

from bus import Draft
from bus.link import forgetting, identity, incoming
from bus.messages.outcomes import MOST_TOLD_SINGLY
from tests.link.shuttle import End, meet, sync


def forget_box(laptop):
    return laptop.bus("link", "forget", "box")["failed"]


def test_forgetting_a_machine_fails_its_mail_and_keeps_none_of_its_packets(laptop, box):
    crossed = laptop["alice"].send("bob@box", "one", kind="delegate")
    sync(laptop, box)
    packed = laptop["alice"].send("bob@box", "two")
    assert laptop.payloads(box)
    unsent = laptop["alice"].send("bob@box", "three")
    assert forget_box(laptop) == [crossed.id, packed.id, unsent.id]
    assert [m.reply_to for m in laptop["alice"].inbox()] == [crossed.id, packed.id, unsent.id]
    assert laptop.payloads(box) == laptop.sql("SELECT * FROM crossings") == []
    assert [agent.name for agent in laptop["alice"].agents()] == ["alice"]
    assert "no machine 'box'" in laptop.refusal("send", "--to", "bob@box", "four")


def test_a_forgotten_machine_that_returns_ends_what_was_open_and_starts_again(root, laptop, box):
    third = End(f"{root}/third", "third")
    meet(box, third)
    elsewhere = box["bob"].send("human@third", "unconcerned")
    sync(box, third)
    third.close()
    asked = box["bob"].send("alice@laptop", "ready?", kind="request")
    answered = box["carol"].send("alice@laptop", "and you?", kind="request")
    laptop["alice"].send("bob@box", "build it", kind="delegate")
    sync(laptop, box)
    (held,) = box["bob"].claim()
    laptop["alice"].reply(laptop["alice"].inbox()[1], "yes")
    sync(laptop, box)
    laptop["alice"].send("bob@box", "x" * 200_000)
    half, late = laptop.payloads(box)
    incoming.receive(box.store, [half])
    forget_box(laptop)

    unsent = box["bob"].send("human@laptop", "back again")
    meet(laptop, box)
    incoming.receive(box.store, [late])
    laptop["alice"].send("bob@box", "welcome back")
    sync(laptop, box)
    states = [box.show(m).status for m in (held, asked, answered, elsewhere, unsent)]
    assert states == ["cancelled", "failed", "done", "new", "new"]
    assert sorted(m.body.partition(":")[0] for m in box["bob"].inbox()) == [
        f"#{asked.id} to alice@laptop failed",
        f"Stop work on #{held.id}",
        "welcome back",
    ]
    assert [m.body for m in box["carol"].inbox()] == ["yes"]
    assert [m.body for m in laptop["human"].inbox()] == ["back again"]
    assert (laptop.agent("bob@box").status, box.agent("alice@laptop").status) == ("live", "live")
    assert laptop.errors() == box.errors() == ""


def test_two_machines_that_forgot_each_other_can_meet_again(laptop, box):
    for _ in range(2):
        forget_box(laptop)
        laptop.hear(box)
    box.bus("link", "forget", "laptop")
    meet(laptop, box)
    laptop["alice"].send("bob@box", "hello")
    box["bob"].send("alice@laptop", "hello")
    sync(laptop, box)
    assert len(box["bob"].inbox()) == len(laptop["alice"].inbox()) == 1


def test_a_failed_backlog_is_summed_up_but_each_question_is_answered(laptop, box):
    backlog = laptop["alice"].post_many([Draft(to="bob@box", body="news")] * 500)
    asked = laptop["alice"].send("bob@box", "ready?", kind="request")
    assert forget_box(laptop) == [*backlog, asked.id]
    assert laptop.show(backlog[-1]).status == "failed"
    told = laptop["alice"].inbox()
    assert len(told) == 2 and asked.id in [m.reply_to for m in told]
    assert told[-1].body.startswith("500 messages failed: box was given up")


@pytest.mark.parametrize(
    ("count", "notices"), [(MOST_TOLD_SINGLY, MOST_TOLD_SINGLY), (MOST_TOLD_SINGLY + 1, 1)]
)
def test_one_notice_stands_for_all_only_above_the_limit(laptop, box, count, notices):
    laptop["alice"].post_many([Draft(queue="tests@box", body="run")] * count)
    assert len(forget_box(laptop)) == count
    assert laptop["alice"].unread() == notices


def test_a_machine_with_a_new_database_fails_what_was_open_and_starts_again(laptop, box):
    lost = laptop["alice"].send("bob@box", "one")
    stale = laptop.payloads(box)
    with box.store.write() as store:
        identity.renew_database_id(store, "box", "a test")
    meet(laptop, box)
    assert laptop.show(lost).status == "failed"
    assert "box has a new database" in laptop["alice"].inbox()[0].body
    incoming.receive(box.store, stale)
    laptop["alice"].send("bob@box", "two")
    sync(laptop, box)
    assert [m.body for m in box["bob"].inbox()] == ["two"]


def test_a_long_backlog_fails_in_batches_with_a_notice_for_each(laptop, box, monkeypatch):
    monkeypatch.setattr(forgetting, "BATCH", batch := MOST_TOLD_SINGLY + 1)
    for is_packed in (True, False, False):
        laptop["alice"].post_many([Draft(to="bob@box", body="news")] * batch)
        assert not is_packed or laptop.payloads(box)
    assert forgetting.forget(laptop.store, "box") == list(range(1, 3 * batch + 1))
    assert [m.body.partition(":")[0] for m in laptop["alice"].inbox()] == [
        f"{batch} messages failed"
    ] * 3
    assert laptop.payloads(box) == laptop.sql("SELECT * FROM crossings") == []
