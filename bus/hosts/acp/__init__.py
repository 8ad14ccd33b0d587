"""Any agent that speaks the Agent Client Protocol. `client` runs it, as a headless child only."""

from __future__ import annotations

import os

from bus.agents.model import NEVER_ASKS
from bus.errors import RefusedError
from bus.hosts.acp import conversations
from bus.hosts.relayed import Relayed
from bus.system import processes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathlib import Path
    from typing import Any

    from bus.agents.model import Agent
    from bus.hosts.events import HookEvent, Launch, Process
    from bus.launch_records import LaunchRecord


class Acp(Relayed):
    name = "acp"
    title = "ACP agent"
    pid_variable: str = "BUS_ACP_PID"  # From `client`.
    takes_mail_mid_turn = False

    def event(self, payload: dict[str, Any], process: Process) -> HookEvent:
        event = super().event(payload, process)
        event.permission_mode = NEVER_ASKS  # The protocol leaves asking to the agent.
        return event

    def is_confined(self, agent: Agent) -> bool:
        return True  # It may ask after all, so its mail is held as if it did.

    def is_sandboxed(self, agent: Agent) -> bool:
        return True

    def permission_of(self, agent: Agent) -> str:
        return "default"

    def takes_answers(self, *, is_headless: bool) -> bool:
        return True

    def never_asks(self, options: list[str], folder: str) -> bool:
        return True

    def mode_of(self, options: list[str], folder: str) -> str:
        return "as its command allows"

    def options(self, parent_mode: str | None, extra: list[str]) -> list[str]:
        if parent_mode in ("plan", "dontAsk") or (parent_mode and extra):
            raise RefusedError(
                f"that could give the child more permission than you have (mode {parent_mode}); "
                "ask your user to run the command"
            )
        return extra

    def resumed_options(
        self, record: LaunchRecord, callers_mode: str | None, limits: list[str], extra: list[str]
    ) -> list[str]:
        return [*record.as_child["options"], *self.options(callers_mode, extra)]

    def require_a_start(self, options: list[str], folder: str, *, is_headless: bool) -> None:
        from importlib.util import find_spec

        if not find_spec("acp"):
            raise RefusedError(
                "--acp needs bus's `acp` extra",
                fix="in bus's clone, run `uv tool install '.[acp,link,mcp]'`",
            )

    def trust_variables(self, original: str, folder: str, files: Path) -> dict[str, str]:
        """Puts this `bus` first on PATH, since `client` lets a command of that name run unasked."""
        from bus.hosts import shipped

        (launcher := files / "bin" / "bus").parent.mkdir(exist_ok=True)
        launcher.write_text(shipped.filled("plugin/bin/bus"), encoding="utf-8")
        launcher.chmod(0o700)
        return {"PATH": os.pathsep.join([str(launcher.parent), *os.get_exec_path()])}

    def can_continue(self, session_id: str) -> bool:
        return conversations.of(session_id).id is not None

    def launch(self, launch: Launch) -> list[str]:
        turn = [launch.session_id or "", launch.prompt]
        return processes.calling(
            "bus.hosts.acp.start:main", *turn, *launch.command, *launch.options
        )


HOST = Acp()
