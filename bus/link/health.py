"""How the link is doing, for `bus link status` and `bus doctor`. It needs no server."""

from __future__ import annotations

from collections.abc import Iterator

from bus import text
from bus.install import findings
from bus.install.findings import Finding
from bus.mail import agents, remote
from bus.record import Record
from bus.store.database import Store

HEARTBEAT = 10
"""Seconds between a machine's announcements, at most."""

_AWAY_AFTER = 3 * HEARTBEAT * 1000


class MachineStatus(Record):
    name: str
    heard_at: int
    is_away: bool
    agents: int
    unsent: int
    """Messages that the link has not picked up."""
    in_transit: int
    """Messages that it has picked up, and that the machine has not confirmed."""


class Status(Record):
    state: str
    """unlinked, stopped, connecting or connected"""
    name: str | None
    server: str | None
    trouble: str | None
    machines: list[MachineStatus]
    as_of: int

    def findings(self) -> Iterator[Finding]:
        if self.state == "unlinked":
            return
        if self.state == "stopped":
            words = f"the link of {self.name} is not running"
            words += f" (its last trouble: {self.trouble})" if self.trouble else ""
            yield findings.warn(words, "start `bus link run`; until then, mail waits")
        elif self.state == "connected" and not self.trouble:
            yield findings.ok(f"linked as {self.name} through {self.server}")
        else:
            words = f"the link of {self.name} to {self.server}: {self.trouble or 'connecting'}"
            yield findings.warn(words, "check that server; the link keeps trying, and mail waits")
        yield from map(self._finding, self.machines)

    def _finding(self, machine: MachineStatus) -> Finding:
        words = (
            f"{machine.name} was heard {text.age(self.as_of - machine.heard_at)}: "
            f"{text.count(machine.agents, 'agent')}, {machine.unsent:,} unsent, "
            f"{machine.in_transit:,} in transit"
        )
        if self.state == "connected" and machine.is_away and machine.unsent + machine.in_transit:
            fix = f"start its link, or give it up with `bus link forget {machine.name}`"
            return findings.warn(words, fix)
        return findings.ok(words)


def status(store: Store) -> Status:
    with store.read():
        own = remote.here(store)
        if own is None:
            return Status(
                state="unlinked", name=None, server=None, trouble=None, machines=[], as_of=store.now
            )
        homes = [remote.machine_of(a.agent_id) for a in agents.listed(store) if a.is_remote]
        return Status(
            state=remote.link_state(store),
            name=own.name,
            server=own.server,
            trouble=own.trouble,
            machines=[
                MachineStatus(
                    name=machine.name,
                    heard_at=machine.heard_at,
                    is_away=store.now - machine.heard_at > _AWAY_AFTER,
                    agents=homes.count(machine.name),
                    unsent=len(store.rows("link.unsent", machine=machine.name)),
                    in_transit=store.value("link.in_transit", machine=machine.name),
                )
                for machine in remote.known(store)
            ],
            as_of=store.now,
        )


def examine() -> Iterator[Finding]:
    with Store(patience=5) as store:
        yield from status(store).findings()
