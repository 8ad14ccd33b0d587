"""Sends packets to the server, and sends again those that it loses before they are confirmed."""

from bus.agents import remote
from bus.link import identity, outgoing, protocol
from bus.link.nats_client import Server
from bus.store.database import Store


class Publisher:
    """Publishes over one connection."""

    def __init__(self, store: Store, server: Server) -> None:
        self._store, self._server = store, server
        self._database_id = identity.here(store).life
        # Packet numbers, by a machine's name and database id.
        self._published: dict[tuple[str, str], int] = {}
        self._confirmed: dict[tuple[str, str], int] = {}  # As of the last review.
        self._is_paused = False
        self.refusal: str | None = None
        """Why the server had no room for the last packet."""

    async def publish(self) -> bool:
        """Sends each machine its next packet. Returns whether any was sent."""
        has_published = False
        for machine in () if self._is_paused else remote.known(self._store):
            key = (machine.name, machine.life)
            after = self._published.get(key, 0)
            for number, data in outgoing.next_packet(self._store, key[0], after):
                packet = protocol.Packet(self._database_id, machine.life, number, data)
                self.refusal = await self._server.publish(machine.name, packet)
                if self.refusal:
                    self._is_paused = True
                    return has_published
                self._published[key], has_published = number, True
        return has_published

    async def review(self) -> None:
        """Looks for lost and unwanted packets. Call it before `publish`, and every few seconds."""
        self._is_paused = False
        machines = remote.ever_heard(self._store)
        for machine in machines:
            key = (machine.name, machine.life)
            if machine.forgotten_at and machine.confirmed != self._confirmed.get(key):
                await self._server.drop_packets_for(machine.name)  # The others need that room.
            elif machine.confirmed < machine.packed:
                await self._rewind_if_lost(machine)
            self._confirmed[key] = machine.confirmed
        if all(machine.confirmed == machine.packed for machine in machines):
            self.refusal = None

    async def _rewind_if_lost(self, machine: remote.Machine) -> None:
        """Goes back to the first unconfirmed packet, if the server no longer has any."""
        key = (machine.name, machine.life)
        if key not in self._published:
            last = await self._server.last_packet_for(machine.name)
            is_ours = last and last[:2] == (self._database_id, machine.life)
            self._published[key] = last.number if last and is_ours else 0
        is_stuck = machine.confirmed == self._confirmed.get(key)
        if is_stuck and not await self._server.holds_packets_for(machine.name):
            self._published[key] = 0
