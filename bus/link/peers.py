"""Announcements between machines: which agents are live, and which packets have been received."""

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


def _confirm_packets(store: Store, name: str, mark: protocol.Mark) -> bool:
    """Drops the packets that it has received. Returns False if this bus has no record of them."""
    epoch = forgetting.epoch_of(mark.confirmed)
    if epoch > forgetting.epoch_of(_machine(store, name).confirmed):
        forgetting.join_epoch(store, name, epoch)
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


class Peers:
    """Applies the announcements of other machines."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._listings: dict[str, object] = {}

    def hear(self, name: str, said: protocol.Presence, heard_at: int) -> bool:
        """Applies one. Returns False if it shows that this database is an earlier copy."""
        with self._store.write() as store:
            own, before = identity.here(store), remote.find(store, name)
            if before and before.life != said.life:
                why = f"{name} has a new database, and may or may not have read it"
                forgetting.erase(store, name, why)
            store.run(SQL["heard"], machine=name, life=said.life, heard_at=heard_at)
            mark = said.marks.get(own.name)
            if mark and mark.life == own.life and not _confirm_packets(store, name, mark):
                return False
            other = _machine(store, name)
            if other.forgotten_at:
                return True
            # Forgetting a machine clears its roster, so a new epoch needs it stored again.
            listing = (other.life, forgetting.epoch_of(other.confirmed), said.roster)
            if self._listings.get(name) != listing:
                self._store_roster(name, said.roster)
            store.run(SQL["freshen_roster"], machine=name, heard_at=heard_at)
        self._listings[name] = listing
        return True

    def hear_of_leaving(self, name: str) -> None:
        if name in (other.name for other in remote.known(self._store)):
            forgetting.forget(self._store, name, "has given up its name")

    def _store_roster(self, where: str, roster: list[tuple[str, str | None]]) -> None:
        store = self._store
        forgetting.clear_roster(store, where)
        store.notify(remote.TOPIC)
        for name, group in roster:
            if not protocol.is_name(name):
                continue
            agent = remote.mailbox_for(store, name, where)
            registry.update(store, agent, status="live", name=f"{name}@{where}")
            if group and protocol.is_name(group):
                registry.add_member(store, agent, f"{QUEUE_PREFIX}{group.casefold()}@{where}")
