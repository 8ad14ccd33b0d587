"""Pi. docs/hosts.md has the version that these facts were checked against."""

from __future__ import annotations

import os

from bus.agents.model import NEVER_ASKS
from bus.hosts.pi import flags
from bus.hosts.relayed import Relayed
from bus.system import folders, processes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bus.agents.model import Session
    from bus.hosts.events import HookEvent, Process

_HARMLESS_TOOLS = {"read", "grep", "find", "ls", "bus_send", "bus_reply"}


def config_folder() -> str:
    return os.path.expanduser(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent")


class Pi(Relayed):
    name = "pi"
    title = "Pi"
    pid_variable = "BUS_PI_PID"  # From hooks/pi.js.
    wake_fix = "unless it is a headless run, type /reload there"

    def own_session(self) -> Session | None:
        """A command that its user runs with `!` is not told the session."""
        if not (session_id := os.environ.get("PI_SESSION_ID")):
            return None
        session = self.session(session_id, os.environ, folders.current())
        # A Pi without the extension passes on the pid of the Pi that started it.
        hosts_above = (each[0] for each in processes.commands_above() if self.is_own_process(*each))
        session.pid = next(hosts_above, session.pid)
        return session

    def is_own_process(self, pid: int, command: list[str]) -> bool:
        return command[:1] in (["pi"], ["pi-rpc"]) or super().is_own_process(pid, command)

    def event(self, payload: dict[str, Any], process: Process) -> HookEvent:
        event = super().event(payload, process)
        can_only_read = "tools" in payload and _HARMLESS_TOOLS.issuperset(payload["tools"])
        event.permission_mode = "plan" if can_only_read else NEVER_ASKS
        event.command = ["pi", *flags.lasting(event.command or [], process.env, process.cwd or "")]
        return event


HOST = Pi()
