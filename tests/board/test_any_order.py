"""Moves, reports, cancellations and exits, in any order."""

import random
from contextlib import ExitStack

import pytest

from bus.agents import registry
from bus.cards.model import COLUMNS
from bus.errors import BusError
from bus.messages import recovery

WORKERS = ("bob", "carol")
STEPS = (*COLUMNS, *COLUMNS[:2], "assign", "read", "read", "finish", "fail", "cancel", "leave")


def take_step(step, card, person, worker):
    if step in COLUMNS:
        moved = person.card(person.move_card(card.key, step, seen=card.version).key)
        assert step in card.moves
        assert moved.column == step or (moved.queue and moved.state == "new")
    elif step == "assign":
        person.move_card(card.key, "in_progress", agent=worker.me.name)
    elif step == "read":
        worker.inbox()
    elif step == "cancel":
        person.cancel(int(card.key))
    elif step == "leave":
        with person.store.write() as store:
            agent = registry.get(store, worker.me.agent_id)
            recovery.mark_dead(store, agent, "exited")
            registry.update(store, agent, status="live")  # Another session takes the mailbox.
        assert not unread_moves(person, worker.me.name)
    else:
        worker.reply(int(card.key), "Report.", fail=step == "fail")


def unread_moves(person, name):
    mail = person.log(agent=name, limit=60)
    unread = [m for m in mail if m.to_name == name and m.status == "new"]
    return [m for m in unread if m.from_name == "human" and m.kind == "notify"]


@pytest.mark.parametrize("queued", [False, True])
@pytest.mark.parametrize("kind", ["script", "session"])
def test_a_job_stays_one_card_with_one_true_instruction_and_one_outcome(home, person, kind, queued):
    dice = random.Random(6)
    home.register("alice", *WORKERS)
    with ExitStack() as stack:
        alice, *workers = (stack.enter_context(home.api(name)) for name in ("alice", *WORKERS))
        for worker in workers:
            worker.join("tests")
            home.sql("UPDATE agents SET kind = ? WHERE name = ?", kind, worker.me.name)
        for _ in range(10):
            home.sql("DELETE FROM messages")
            if queued:
                alice.enqueue("tests", "Port it.")
            else:
                alice.send("bob", "Port it.", kind="delegate")
            steps = [(dice.choice(STEPS), dice.choice(workers)) for _ in range(12)]
            story = [(step, worker.me.name) for step, worker in steps]
            for step, worker in steps:
                [card] = [card for cards in person.cards().values() for card in cards]
                assert person.card_counts() == {name: name == card.column for name in COLUMNS}
                try:
                    take_step(step, card, person, worker)
                except BusError:
                    assert person.card(card.key) == card, story
                for name in WORKERS:
                    moves = unread_moves(person, name)
                    assert len(moves) == len({move.reply_to for move in moves}), story
                    for start in [move for move in moves if move.subject.startswith("Start")]:
                        job = person.show(start.reply_to)
                        assert job.holder_name == name and job.status != "cancelled", story
            log = person.log(limit=1000)
            ended = [job for job in log if job.is_job and not job.is_unfinished]
            owed = {job.id for job in ended if not queued or job.status == "failed"}
            assert owed <= {m.reply_to for m in log if m.outcome} <= {job.id for job in ended}, (
                story
            )
