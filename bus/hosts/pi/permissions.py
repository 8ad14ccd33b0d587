"""What Pi lets an agent do."""

import os

from bus.agents.model import Agent
from bus.errors import RefusedError
from bus.hosts.base import Host
from bus.hosts.permissions import Permissions
from bus.hosts.pi import flags
from bus.launch_records import LaunchRecord

_USUAL_TOOLS = ("read", "bash", "edit", "write")


class PiPermissions(Permissions):
    def never_asks(self, options: list[str], folder: str) -> bool:
        return True

    def mode_of(self, options: list[str], folder: str) -> str:
        return "never asks"

    def limits(self, parent_mode: str) -> list[str]:
        raise RefusedError(
            f"Pi never asks before it acts, which is more permission than you have (mode "
            f"{parent_mode}); choose another host, or ask your user to run the command"
        )

    def denials(self, folder: str, *, of_caller: bool) -> list[str]:
        narrowing = flags.only(_callers_options(), flags.OF_TOOLS) if of_caller else []
        return [" ".join(narrowing)] if flags.takes_tools_away(narrowing) else []

    def limits_of(self, parent: Agent, child: Host, folder: str) -> list[str]:
        if child is not self.host:
            return super().limits_of(parent, child, folder)
        return flags.only(_callers_options(), flags.INHERITED)

    def resumed_options(
        self, record: LaunchRecord, callers_mode: str | None, limits: list[str], extra: list[str]
    ) -> list[str]:
        old = record.command[1:]
        if callers_mode is None and flags.only(extra, flags.OF_TOOLS):  # A person may widen it.
            old = flags.without(old, flags.OF_TOOLS)
        return [*limits, *old, *self.options(callers_mode, extra)]


def _callers_options() -> list[str]:
    """Returns those of the session around this command, which its process does not show.

    A usual tool that is turned off in some other way counts as excluded.
    """
    from bus import launch_records
    from bus.hosts import calling_session
    from bus.store.database import Store

    with Store(read_only=True) as store, store.read():
        agent = calling_session.find(store)
        record = launch_records.find(store, agent) if agent else None
    options = record.command[1:] if record else []
    active = os.environ.get("BUS_PI_TOOLS")  # From hooks/pi.js.
    turned_off = [name for name in _USUAL_TOOLS if active and name not in active.split(",")]
    return [*options, "--exclude-tools", ",".join(turned_off)] if turned_off else options
