"""How the link is doing, for `bus link status` and `bus doctor`. It needs no server."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from bus import text
from bus.agents import remote
from bus.fast.record import Record
from bus.store.database import Store, queries

if TYPE_CHECKING:
    from collections.abc import Iterator

    from bus.config_files.findings import Finding
    from bus.kinds import LinkState

SQL = queries(__file__)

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
    state: Literal["unlinked", LinkState]
    name: str | None
    server: str | None
    trouble: str | None
    machines: list[MachineStatus]
    as_of: int

    def findings(self) -> Iterator[Finding]:
        from bus.config_files import findings  # JSON output can do without dataclasses.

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
        for machine in self.machines:
            words = (
                f"{machine.name} was heard {text.age(self.as_of - machine.heard_at)}: "
                f"{text.count(machine.agents, 'agent')}, {machine.unsent:,} unsent, "
                f"{machine.in_transit:,} in transit"
            )
            is_stuck = machine.is_away and machine.unsent + machine.in_transit
            if self.state == "connected" and is_stuck:
                fix = f"start its link, or give it up with `bus link forget {machine.name}`"
                yield findings.warn(words, fix)
            else:
                yield findings.ok(words)


def current(store: Store) -> Status:
    with store.read():
        own = remote.here(store)
        if own is None:
            return Status(
                state="unlinked", name=None, server=None, trouble=None, machines=[], as_of=store.now
            )
        machines = store.all(MachineStatus, SQL["machines"], away_before=store.now - _AWAY_AFTER)
        return Status(
            state=remote.link_state(store),
            name=own.name,
            server=own.server,
            trouble=own.trouble,
            machines=[machine.but(is_away=bool(machine.is_away)) for machine in machines],
            as_of=store.now,
        )


def examine() -> Iterator[Finding]:
    with Store(timeout=5) as store:
        yield from current(store).findings()
