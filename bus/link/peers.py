"""What machines say of themselves: who is live there, and which frames have landed."""

from __future__ import annotations

import zlib

from bus.agents import registry, remote
from bus.agents.model import QUEUE_PREFIX
from bus.agents.remote import Machine
from bus.link import forgetting, identity, outgoing, protocol
from bus.store.database import Store, queries

SQL = queries(__file__)


def presence(store: Store) -> protocol.Presence:
    marks = {
        other.name: protocol.Mark.model_validate(vars(other)) for other in remote.ever_heard(store)
    }
    roster = store.rows(SQL["roster"], limit=protocol.MAX_ROSTER)
    return protocol.Presence(version=1, life=identity.here(store).life, marks=marks, roster=roster)


def _machine(store: Store, name: str) -> Machine:
    found = remote.find(store, name)
    assert found
    return found


def _catch_up(store: Store, name: str, mark: protocol.Mark) -> bool:
    """Drops the frames that have landed there. False if it tells of a past that this bus lacks."""
    era = forgetting.era_of(mark.confirmed)
    if era > forgetting.era_of(_machine(store, name).confirmed):
        forgetting.follow(store, name, era)
    other = _machine(store, name)
    if mark.landed > other.packed or mark.confirmed > other.landed:
        return False
    if mark.landed > other.confirmed:
        crc = other.confirmed_crc
        for after in range(other.confirmed, mark.landed):  # Singly, as there may be a gigabyte.
            ((_, data),) = outgoing.next_packet(store, other.name, after)
            crc = zlib.crc32(data, crc)
        if crc != mark.landed_crc:
            return False
        store.run(SQL["confirm"], machine=other.name, number=mark.landed, crc=crc)
    return True


class Neighbours:
    """Takes in what other machines say of themselves."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._listings: dict[str, object] = {}

    def hear(self, name: str, said: protocol.Presence, heard_at: int) -> bool:
        """False if what it says shows that this database has gone back in time."""
        with self._store.write() as store:
            own, before = identity.here(store), remote.find(store, name)
            if before and before.life != said.life:
                why = f"{name} has a new database, and may or may not have read it"
                forgetting.erase(store, name, why)
            store.run(SQL["heard"], machine=name, life=said.life, heard_at=heard_at)
            mark = said.marks.get(own.name)
            if mark and mark.life == own.life and not _catch_up(store, name, mark):
                return False
            other = _machine(store, name)
            if other.forgotten_at:
                return True
            # Parting, by this process or another, empties the list.
            listing = (other.life, forgetting.era_of(other.confirmed), said.roster)
            if self._listings.get(name) != listing:
                self._list(name, said.roster)
            store.run(SQL["freshen_roster"], machine=name, heard_at=heard_at)
        self._listings[name] = listing
        return True

    def hear_of_leaving(self, name: str) -> None:
        if name in (other.name for other in remote.known(self._store)):
            forgetting.forget(self._store, name, "has given up its name")

    def _list(self, where: str, roster: list[tuple[str, str | None]]) -> None:
        store = self._store
        forgetting.clear_roster(store, where)
        store.notify(remote.TOPIC)
        for name, group in roster:
            if not protocol.is_name(name):
                continue
            agent = remote.stand_in(store, name, where)
            registry.update(store, agent, status="live", name=f"{name}@{where}")
            if group and protocol.is_name(group):
                registry.add_member(store, agent, f"{QUEUE_PREFIX}{group.casefold()}@{where}")
