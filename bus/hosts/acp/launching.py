"""Starts an ACP agent as a child."""

import os
from importlib.util import find_spec
from pathlib import Path

from bus.errors import RefusedError
from bus.hosts import shipped
from bus.hosts.acp import conversations
from bus.hosts.events import Launch
from bus.hosts.journal_meter import RelayedLaunching
from bus.system import processes


class AcpLaunching(RelayedLaunching):
    def require_a_start(self, options: list[str], folder: str, *, is_headless: bool) -> None:
        if not find_spec("acp"):
            raise RefusedError(
                "--acp needs bus's `acp` extra",
                fix="in bus's clone, run `uv tool install '.[acp,link,mcp]'`",
            )

    def trust_variables(self, original: str, folder: str, files: Path) -> dict[str, str]:
        """Puts this `bus` first on PATH, since `client` lets a command of that name run unasked."""
        (launcher := files / "bin" / "bus").parent.mkdir(exist_ok=True)
        launcher.write_text(shipped.filled("plugin/bin/bus"), encoding="utf-8")
        launcher.chmod(0o700)
        return {"PATH": os.pathsep.join([str(launcher.parent), *os.get_exec_path()])}

    def can_continue(self, session_id: str) -> bool:
        return conversations.of(session_id).id is not None

    def command(self, launch: Launch) -> list[str]:
        turn = [launch.session_id or "", launch.prompt]
        return processes.calling(
            "bus.hosts.acp.start:main", *turn, *launch.command, *launch.options
        )
