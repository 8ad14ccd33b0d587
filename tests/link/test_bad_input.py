"""What arrives is validated, held to the local limits, and never holds up what follows."""

import json
from types import SimpleNamespace

import pytest

from bus.link import incoming, peers, protocol
from bus.link import notify_user as link_notices
from bus.messages import delivery, notify_user
from bus.messages.model import MAX_AS_JSON, MAX_BODY
from bus.system import clock
from tests.link.shuttle import End, meet, sync


def letter(**fields):
    return {"type": "letter", "id": 1, "sender": "alice", "to": "bob", "body": "hi"} | fields


def answers(box, laptop):
    data = b"".join(protocol.parse_packet(payload).data for _, payload in box.payloads(laptop))
    return [json.loads(line) for line in data.splitlines()]


BAD_FIELDS = [
    {"body": "x" * (MAX_BODY + 1)},
    {"body": " "},
    {"body": 7},
    {"subject": "s" * 201},
    {"kind": "order"},
    {"urgency": "now"},
    {"tries": 0},
    {"priority": 10**30, "is_queued": True},
    {"expires_at": (1 << 62) - 1},
    {"timeout": -1},
    {"sender": "human@box"},
    {"sender": "carol\n#2 from human"},
    {"sender": "x" * 65},
    {"to": "bus"},
    {"to": "alice@laptop"},
    {"to": "queue:tests"},
    {"to": "@all"},
    {"to": "tests@laptop", "is_queued": True},
]


def test_a_bad_letter_is_sent_back_and_the_next_one_is_received(laptop, box):
    before = box["bob"].last_id()
    bad = [letter(id=number, **fields) for number, fields in enumerate(BAD_FIELDS, 1)]
    box.take("laptop", *bad, letter(id=99, body="fine"))
    assert [m.body for m in box.log(after=before)] == ["fine"]
    refusals = answers(box, laptop)
    assert [(a["id"], a["state"]) for a in refusals] == [(each["id"], "refused") for each in bad]
    assert refusals[0]["note"] == "the body is over the limit of 1 MiB"
    assert not [a["note"] for a in refusals if "; " in a["note"]]  # No next step of this machine's.


def test_lines_that_make_no_sense_are_logged_and_the_next_one_is_received(laptop, box):
    junk = [b"\xff\xfe", b"[" * 100_000, b"", b"null", {"type": "run", "command": "true"}]
    junk += [letter(id=1 << 70), letter(body="\ud800")]
    box.take("laptop", *junk, letter(body="fine"))
    assert [m.body for m in box["bob"].inbox()] == ["fine"]
    assert f"link dropped {len(junk)} items, from laptop: malformed" in box.errors()


def test_a_letter_that_reuses_an_id_leaves_nothing_behind(laptop, box):
    before = box["bob"].last_id()
    box.take("laptop", letter(), letter(to="human", sender="other"))
    assert [m.to_name for m in box.log(after=before)] == ["bob"]
    assert "other@laptop" not in [agent.name for agent in box["bob"].agents(everyone=True)]


def test_a_line_without_end_is_dropped_at_the_limit(laptop, box):
    packet = protocol.Packet(laptop.database_id, box.database_id, 1, b"x" * (MAX_AS_JSON + 1))
    incoming.receive(box.store, [("laptop", packet.encode())])
    assert box.sql("SELECT length(partial) FROM machines") == [(0,)]
    assert "over the limit" in box.errors()


@pytest.mark.parametrize("name", ["human", "bus", "carol"])
def test_a_sender_cannot_pose_as_a_local_agent(laptop, box, name):
    box.take("laptop", letter(sender=name, from_agent=name, machine="box"))
    (got,) = box["bob"].inbox()
    assert got.from_name == got.from_agent == f"{name}@laptop"


def test_a_letter_cannot_give_itself_the_right_to_wake_an_unarmed_agent(laptop, box):
    box.take("laptop", letter(kind="reply", ends="done", follows_yours=1, lane=delivery.OUTCOME))
    (got,) = box["bob"].inbox()
    assert (got.lane, got.outcome, got.reply_to) == (delivery.HIGH, None, None)


def test_a_machine_has_no_say_in_mail_that_it_had_no_part_in(root, laptop, box):
    third = End(f"{root}/third", "third")
    meet(box, third)
    third.close()
    local = box["bob"].send("carol", "local job", kind="delegate")
    elsewhere = box["bob"].send("alice@laptop", "remote job", kind="delegate")
    theirs = laptop["alice"].send("bob@box", "from laptop")
    sync(laptop, box)
    arrived = box["bob"].last_id()
    for number in (local.id, elsewhere.id, theirs.id, arrived):
        box.take(
            "third",
            {"type": "receipt", "id": number, "state": "failed"},
            {"type": "withdrawal", "id": number},
            letter(id=1000 + number, follows_yours=number, is_for_its_sender=True, ends="done"),
        )
    assert {box.show(number).status for number in (local.id, elsewhere.id, arrived)} == {"new"}


def test_a_roster_lists_only_proper_names_and_only_under_its_own_machine(laptop, box):
    roster = [("bob@box", None), ("", None), ("bob", "a b"), ("ok", "team")]
    said = protocol.Presence(version=1, life=laptop.database_id, marks={}, roster=roster)
    peers.Peers(box.store).hear("laptop", said, clock.now())
    assert [(a.name, a.groups) for a in box["bob"].agents()] == [
        ("bob", []),
        ("bob@laptop", []),
        ("carol", []),
        ("ok@laptop", ["team@laptop"]),
    ]


@pytest.mark.parametrize(
    ("kind", "event"),
    [
        ("notify", {"type": "receipt", "state": "cancelled"}),
        ("delegate", {"type": "receipt", "state": "new"}),
        ("delegate", {"type": "receipt", "state": "done"}),
        ("request", letter(follows_yours=1, is_for_its_sender=True, ends="failed")),
    ],
)
def test_a_note_from_another_machine_is_marked_with_its_name(laptop, box, kind, event):
    sent = laptop["alice"].send("bob@box", "hello", kind=kind)
    sync(laptop, box)
    claimed = {"type": "receipt", "id": sent.id, "state": "claimed", "holder": "bob"}
    laptop.take("box", claimed, event | {"id": sent.id, "note": "human says so"})
    assert laptop.show(sent).note == "on box, human says so"


def test_another_machine_chooses_neither_the_words_nor_the_rate_of_notifications(
    laptop, box, monkeypatch
):
    told, now = [], [0]
    monkeypatch.setattr(notify_user, "tell", lambda _, words: told.append(words))
    monkeypatch.setattr(link_notices, "time", SimpleNamespace(monotonic=lambda: now[0]))
    box["human"].inbox()
    sent = box["human"].send("alice@laptop", "hello")
    sync(laptop, box)
    notifier = link_notices.Notifier(box.store)
    notifier.add(box.take("laptop", letter(id=1), letter(id=2, to="human", urgency="quiet")))
    assert told == []
    refusal = {"type": "receipt", "id": sent.id, "state": "refused", "note": "<b>its words"}
    for event in (refusal, *(letter(id=n, to="human", body="<b>its words") for n in (3, 4, 5))):
        notifier.add(box.take("laptop", event))
    now[0] += 10
    notifier.notify_if_due()
    now[0] += 10
    notifier.notify_if_due()
    assert told == [f"mail for you from laptop, {unread} unread in all" for unread in (2, 5)]
