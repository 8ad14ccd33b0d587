"""This bus's name among machines, and what it knows of the others.

A machine's *life* is a random id of its database. Frame numbers and message ids mean something
only between two lives, so when either is replaced, what was open between them fails aloud.
"""

from __future__ import annotations

import os
import zlib

from bus import text
from bus.errors import RefusedError, UsageError
from bus.link import receipts, wire
from bus.mail import agents, post, remote
from bus.mail.model import QUEUE_PREFIX
from bus.mail.remote import Here, Machine
from bus.store.database import Store

RESTORED = "this bus was restored from an earlier copy"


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
    """A bus that others know keeps its name until `claim` finds that it may have the new one."""
    own = remote.here(store)
    if own and own.name == name:
        return
    if own is None or own.connected_at is None:
        begin_life(store, name, f"this machine was renamed to {name}")
    elif not afresh:
        raise RefusedError(
            f"this bus is known as {own.name}; use `--as {own.name}`, or add --afresh to rename "
            "it, which fails the mail that it has open with other machines"
        )


def claim(store: Store, name: str, holder: wire.Presence | None, *, afresh: bool) -> str | None:
    """Judges what the server has under the name. Returns a reason to begin a new life, if any."""
    own = here(store)
    if holder and holder.life not in (own.life, own.former_life):
        if not afresh:
            raise RefusedError(
                f"the name {name} belongs to another machine's bus; choose another, "
                "or add --afresh if that one is gone for good"
            )
        if own.name == name and remote.ever_heard(store):  # They have forgotten what it remembers.
            return f"this bus took back the name {name}"
    if own.name != name:
        return f"this machine was renamed to {name}"
    return RESTORED if holder and holder.life == own.life and is_behind(store, holder) else None


def is_behind(store: Store, earlier: wire.Presence) -> bool:
    """True if this life once said more than it now remembers, as a restored backup does."""
    for name, mark in earlier.marks.items():
        other = remote.find(store, name)
        if other is None or (
            other.life == mark.life and (other.packed < mark.packed or other.landed < mark.landed)
        ):
            return True
    return False


def begin_life(store: Store, name: str, why: str) -> None:
    for other in remote.ever_heard(store):
        _part_with(store, other.name, why)
    store.run("link.begin_life", name=name, life=os.urandom(8).hex())


def _part_with(store: Store, name: str, why: str) -> None:
    _give_up(store, store.column("link.awaited", machine=name), why)
    store.run("link.clear_roster", machine=name)
    store.run("link.erase", machine=name)
    store.ring(remote.TOPIC)


def _give_up(store: Store, ids: list[int], why: str) -> list[int]:
    messages = (post.get(store, message_id) for message_id in ids)
    return [message.id for message in messages if receipts.bounce(store, message, why)]


def forget(store: Store, name: str, how: str = "was given up with `bus link forget`") -> list[int]:
    """Gives up on a machine until it is heard again. Returns the messages that this fails."""
    with store.write():
        name = remote.machine(store, name).name
        ids = store.column("link.awaited", machine=name) + store.column("link.unsent", machine=name)
        store.run("link.clear_roster", machine=name)
        store.run("link.forget", machine=name, now=store.now)
        store.ring(remote.TOPIC)
        return _give_up(store, sorted(ids), f"{name} {how}")


def presence(store: Store) -> wire.Presence:
    marks = {
        other.name: wire.Mark.model_validate(vars(other)) for other in remote.ever_heard(store)
    }
    roster = store.rows("link.roster", limit=wire.MAX_ROSTER)
    return wire.Presence(version=1, life=here(store).life, marks=marks, roster=roster)


def _confirm(store: Store, other: Machine, mark: wire.Mark) -> bool:
    """Drops the frames that have landed there. False if it tells of a past that this bus lacks."""
    if mark.landed > other.packed or mark.confirmed > other.landed:
        return False
    if mark.landed > other.confirmed:
        crc = other.confirmed_crc
        for after in range(other.confirmed, mark.landed):  # Singly, as there may be a gigabyte.
            ((_, data),) = store.rows("link.next_frame", machine=other.name, after=after)
            crc = zlib.crc32(data, crc)
        if crc != mark.landed_crc:
            return False
        store.run("link.confirm", machine=other.name, number=mark.landed, crc=crc)
    return True


class Neighbours:
    """Takes in what other machines say of themselves."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._rosters: dict[str, list[tuple[str, str | None]]] = {}

    def hear(self, name: str, said: wire.Presence, heard_at: int) -> bool:
        """False if what it says shows that this database has gone back in time."""
        with self._store.write() as store:
            own, before = here(store), remote.find(store, name)
            if before and before.life != said.life:
                why = f"{name} has a new database, and may or may not have read it"
                _part_with(store, name, why)
                before = None
            (other,) = store.all(
                Machine, "link.heard", machine=name, life=said.life, heard_at=heard_at
            )
            mark = said.marks.get(own.name)
            if mark and mark.life == own.life and not _confirm(store, other, mark):
                return False
            if other.forgotten_at:
                return True
            if not before or before.forgotten_at or self._rosters.get(name) != said.roster:
                self._list(name, said.roster)
            store.run("link.freshen_roster", machine=name, heard_at=heard_at)
        self._rosters[name] = said.roster
        return True

    def hear_of_leaving(self, name: str) -> None:
        if name in (other.name for other in remote.known(self._store)):
            forget(self._store, name, "has given up its name")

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
