"""Puts packed frames on the server, and again if it loses them before they are confirmed."""

from __future__ import annotations

from bus.agents import remote
from bus.link import identity, outgoing, protocol
from bus.link.nats_client import Server
from bus.store.database import Store


class Dispatcher:
    """Lasts for one connection."""

    def __init__(self, store: Store, server: Server) -> None:
        self._store, self._server = store, server
        self._life = identity.here(store).life
        # Frame numbers, by a machine's name and life.
        self._published: dict[tuple[str, str], int] = {}
        self._confirmed: dict[tuple[str, str], int] = {}  # As of the last review.
        self._is_resting = False
        self.refusal: str | None = None
        """Why the server had no room for the last frame."""

    async def publish(self) -> bool:
        """One frame for each machine. True if any went."""
        has_published = False
        for machine in () if self._is_resting else remote.known(self._store):
            key = (machine.name, machine.life)
            after = self._published.get(key, 0)
            for number, data in outgoing.next_packet(self._store, key[0], after):
                frame = protocol.Frame(self._life, machine.life, number, data)
                self.refusal = await self._server.publish(machine.name, frame)
                if self.refusal:
                    self._is_resting = True
                    return has_published
                self._published[key], has_published = number, True
        return has_published

    async def review(self) -> None:
        """Call before the first `publish`, and every few seconds."""
        self._is_resting = False
        machines = remote.ever_heard(self._store)
        for machine in machines:
            key = (machine.name, machine.life)
            if machine.forgotten_at and machine.confirmed != self._confirmed.get(key):
                await self._server.drop_frames_for(machine.name)  # The others need that room.
            elif machine.confirmed < machine.packed:
                await self._rewind_if_lost(machine)
            self._confirmed[key] = machine.confirmed
        if all(machine.confirmed == machine.packed for machine in machines):
            self.refusal = None

    async def _rewind_if_lost(self, machine: remote.Machine) -> None:
        """Frames that are neither confirmed nor on the server are published again."""
        key = (machine.name, machine.life)
        if key not in self._published:
            last = await self._server.last_frame_for(machine.name)
            is_ours = last and (last.from_life, last.to_life) == (self._life, machine.life)
            self._published[key] = last.number if last and is_ours else 0
        is_stuck = machine.confirmed == self._confirmed.get(key)
        if is_stuck and not await self._server.holds_frames_for(machine.name):
            self._published[key] = 0
