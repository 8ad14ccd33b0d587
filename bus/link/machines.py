"""This bus's name among machines, and what it knows of the others.

A machine's *life* is a random id of its database. Frame numbers and message ids mean something
only between two lives, so when either is replaced, what was open between them fails aloud.
"""

from __future__ import annotations

import os

from bus import text
from bus.errors import RefusedError, UsageError
from bus.link import receipts, wire
from bus.mail import agents, post, remote
from bus.mail.model import QUEUE_PREFIX
from bus.mail.remote import Here
from bus.store.database import Store


def checked_name(given: str) -> str:
    if wire.MACHINE_NAME.fullmatch(name := given.lower()):
        return name
    raise UsageError(
        f"machine name {text.line(given, 80)!r} must be up to 32 of a-z, 0-9, '-' and '_', "
        "starting with a letter or digit; choose another"
    )


def here(store: Store) -> Here:
    if own := remote.here(store):
        return own
    raise replaced(store)


def replaced(store: Store) -> RefusedError:
    return RefusedError(f"{store.path} was replaced while the link ran; start the link again")


def enrol(store: Store, name: str, *, afresh: bool) -> None:
    own = remote.here(store)
    if own and own.name == name:
        return
    if own and own.connected_at and not afresh:
        raise RefusedError(
            f"this bus is known as {own.name}; use `--as {own.name}`, or add --afresh to rename "
            "it, which fails the mail that it has open with other machines"
        )
    begin_life(store, name, f"this machine was renamed to {name}")


def begin_life(store: Store, name: str, why: str) -> None:
    for other in store.column("link.machines"):
        _part_with(store, other, why)
    store.run("link.begin_life", name=name, life=os.urandom(8).hex())


def _part_with(store: Store, name: str, why: str) -> None:
    _give_up(store, store.column("link.awaited", machine=name), why)
    store.run("link.clear_roster", machine=name)
    store.run("link.erase", machine=name)
    store.ring(remote.TOPIC)


def _give_up(store: Store, ids: list[int], why: str) -> list[int]:
    messages = (post.get(store, message_id) for message_id in ids)
    return [message.id for message in messages if receipts.bounce(store, message, why)]


def forget(store: Store, name: str) -> list[int]:
    """Gives up on a machine until it is heard again. Returns the messages that this fails."""
    with store.write():
        name = remote.machine(store, name).name
        ids = store.column("link.awaited", machine=name) + store.column("link.unsent", machine=name)
        store.run("link.clear_roster", machine=name)
        store.run("link.forget", machine=name, now=store.now)
        store.ring(remote.TOPIC)
        return _give_up(store, sorted(ids), f"{name} was given up with `bus link forget`")


def presence(store: Store) -> wire.Presence:
    marks = {
        other.name: wire.Mark(life=other.life, packed=other.packed, landed=other.landed)
        for other in store.all(remote.Machine, "link.machines")
    }
    roster = store.rows("link.roster", limit=wire.MAX_ROSTER)
    return wire.Presence(version=1, life=here(store).life, marks=marks, roster=roster)


def is_behind(store: Store, earlier: wire.Presence) -> bool:
    """True if this life once said more than it now remembers, as a restored backup does."""
    for name, mark in earlier.marks.items():
        other = remote.find(store, name)
        if other is None or (
            other.life == mark.life and (other.packed < mark.packed or other.landed < mark.landed)
        ):
            return True
    return False


class Neighbours:
    """Takes in what other machines say of themselves."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._rosters: dict[str, list[tuple[str, str | None]]] = {}

    def hear(self, name: str, said: wire.Presence, heard_at: int) -> bool:
        """False if that machine has frames which this database does not remember making."""
        with self._store.write() as store:
            own, before = here(store), remote.find(store, name)
            if before and before.life != said.life:
                why = f"{name} has a new database, and may or may not have read it"
                _part_with(store, name, why)
                before = None
            store.run("link.heard", machine=name, life=said.life, heard_at=heard_at)
            if (mark := said.marks.get(own.name)) and mark.life == own.life:
                if mark.landed > (before.packed if before else 0):
                    return False
                store.run("link.confirm", machine=name, landed=mark.landed)
            if before and before.forgotten_at and before.forgotten_at >= heard_at:
                return True
            if not before or before.forgotten_at or self._rosters.get(name) != said.roster:
                self._list(name, said.roster)
            store.run("link.freshen_roster", machine=name, heard_at=heard_at)
        self._rosters[name] = said.roster
        return True

    def _list(self, where: str, roster: list[tuple[str, str | None]]) -> None:
        store = self._store
        store.run("link.clear_roster", machine=where)
        store.ring(remote.TOPIC)
        for name, group in roster:
            if not wire.is_name(name):
                continue
            agent = remote.stand_in(store, name, where)
            agents.update(store, agent, status="live", name=f"{name}@{where}")
            if group and wire.is_name(group):
                queue = agents.queue(store, f"{QUEUE_PREFIX}{group.casefold()}@{where}")
                store.run("agents.join", queue=queue.agent_id, agent_id=agent.agent_id)
