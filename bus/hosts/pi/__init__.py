"""Pi. docs/hosts.md has the version that these facts were checked against."""

from __future__ import annotations

import os

from bus.agents.model import NEVER_ASKS
from bus.errors import RefusedError
from bus.hosts.base import values_of
from bus.hosts.relayed import Relayed
from bus.system import folders

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bus.agents.model import Session
    from bus.hosts.base import HookEvent, Launch, Process
    from bus.launch_records import LaunchRecord

# What holds of an old command line in a resumed session: where its files are, and its tools.
_KEPT = (("--agent-dir",), ("--session-dir",), ("--tools", "-t"), ("--exclude-tools", "-xt"))
_KEPT_SWITCHES = ("--no-tools", "-nt", "--no-builtin-tools", "-nbt", "--no-mcp", "--offline")


def config_folder() -> str:
    return os.path.expanduser(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent")


class Pi(Relayed):
    name = "pi"
    title = "Pi"
    pid_variable = "BUS_PI_PID"  # From hooks/pi.js.
    wake_fix = "unless it is a headless run, type /reload there"

    def own_session(self) -> Session | None:
        """A command that its user runs with `!` is not told the session."""
        session_id = os.environ.get("PI_SESSION_ID")
        return self.session(session_id, os.environ, folders.current()) if session_id else None

    def event(self, payload: dict[str, Any], process: Process) -> HookEvent:
        event = super().event(payload, process)
        event.permission_mode = NEVER_ASKS
        return event

    def never_asks(self, options: list[str], folder: str) -> bool:
        return True

    def mode_of(self, options: list[str], folder: str) -> str:
        return "never asks"

    def limits(self, parent_mode: str) -> list[str]:
        raise RefusedError(
            f"Pi never asks before it acts, which is more permission than you have (mode "
            f"{parent_mode}); choose another host, or ask your user to run the command"
        )

    def resumed_options(
        self, record: LaunchRecord, callers_mode: str | None, limits: list[str], extra: list[str]
    ) -> list[str]:
        kept = [word for word in record.command if word in _KEPT_SWITCHES]
        for flags in _KEPT:
            for value in values_of(record.command, *flags):
                kept += [flags[0], value]
        return [*limits, *kept, *self.options(callers_mode, extra)]

    def launch(self, launch: Launch) -> list[str]:
        words = ["--mode", "json"] if launch.is_headless else []
        words += ["--session-id", launch.session_id] if launch.session_id else []
        return ["pi", "--name", launch.name, *launch.options, *words, "--", launch.prompt]


HOST = Pi()
