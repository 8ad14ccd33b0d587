"""Two buses whose packets the test carries by hand, so that it decides every race."""

import json

from bus.agents import remote
from bus.link import identity, incoming, peers, protocol
from bus.link.outgoing import Packer
from bus.system import clock
from tests.support.home import Home


class End(Home):
    def __init__(self, root, name, *agents):
        super().__init__(root)
        self.name, self._buses = name, {}
        self.register(*agents)
        self.store = self["human"].store
        with self.store.write():
            identity.register(self.store, name, afresh=False)

    def __getitem__(self, agent):
        if agent not in self._buses:
            self._buses[agent] = self.api(agent)
            self._buses[agent].store.connection.pragma("synchronous", "off")  # Nothing is killed.
        return self._buses[agent]

    def close(self):
        for bus in self._buses.values():
            bus.close()
        super().close()

    @property
    def database_id(self):
        return identity.here(self.store).life

    def hear(self, other):
        said = protocol.parse_presence(peers.presence(other.store).model_dump_json())
        assert peers.Peers(self.store).hear(other.name, said, clock.now() + 1)

    def payloads(self, other):
        """Packs all that there is, and returns the unconfirmed packets."""
        packer = Packer(self.store)
        packer.sweep()
        while packer.step() or packer.has_changes:
            pass
        rows = self.sql("SELECT number, data FROM frames WHERE machine = ? ORDER BY 1", other.name)
        return [
            (self.name, protocol.Packet(self.database_id, other.database_id, *row).encode())
            for row in rows
        ]

    def carry_to(self, other):
        payloads = self.payloads(other)
        incoming.receive(other.store, payloads)
        self.hear(other)
        return len(payloads)

    def take(self, machine, *lines):
        """Receives made-up lines as that machine's next packet."""
        known = remote.find(self.store, machine)
        data = b"".join(
            (n if isinstance(n, bytes) else json.dumps(n).encode()) + b"\n" for n in lines
        )
        packet = protocol.Packet(known.life, self.database_id, known.landed + 1, data)
        return incoming.receive(self.store, [(machine, packet.encode())])

    def run_out_of_time(self):
        self.sql("UPDATE messages SET expires_at = 1 WHERE expires_at IS NOT NULL")
        self["human"].gc()


def meet(*ends):
    for end in ends:
        for other in ends:
            if other is not end:
                end.hear(other)


def sync(one, other):
    """Until both are quiet, which also shows that news breeds no endless news."""
    assert any(not (one.carry_to(other) + other.carry_to(one)) for _ in range(8))
