"""Pi. docs/hosts.md has the version that these facts were checked against."""

from __future__ import annotations

import os

from bus.agents.model import NEVER_ASKS
from bus.errors import RefusedError
from bus.fast import json
from bus.hosts.pi import flags
from bus.hosts.relayed import Relayed
from bus.system import folders, processes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathlib import Path
    from typing import Any

    from bus.agents.model import Agent, Session
    from bus.hosts.base import Host
    from bus.hosts.events import HookEvent, Launch, Process
    from bus.launch_records import LaunchRecord

_USUAL_TOOLS = ("read", "bash", "edit", "write")
_HARMLESS_TOOLS = {"read", "grep", "find", "ls", "bus_send", "bus_reply"}


def config_folder() -> str:
    return os.path.expanduser(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent")


class Pi(Relayed):
    name = "pi"
    title = "Pi"
    pid_variable = "BUS_PI_PID"  # From hooks/pi.js.
    wake_fix = "unless it is a headless run, type /reload there"
    startup_dialogs = {  # noqa: RUF012
        "Trust (this session only)": "Pi asks whether to trust the folder; start it there once",
        "No API key found for": "Pi is not logged in; start it, and type /login",
    }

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
        if child is not self:
            return super().limits_of(parent, child, folder)
        return flags.only(_callers_options(), flags.INHERITED)

    def resumed_options(
        self, record: LaunchRecord, callers_mode: str | None, limits: list[str], extra: list[str]
    ) -> list[str]:
        old = record.command[1:]
        if callers_mode is None and flags.only(extra, flags.OF_TOOLS):  # A person may widen it.
            old = flags.without(old, flags.OF_TOOLS)
        return [*limits, *old, *self.options(callers_mode, extra)]

    def launch(self, launch: Launch) -> list[str]:
        words = flags.of_a_child(launch.options)
        words += ["--mode", "json"] if launch.is_headless else []
        words += ["--session-id", launch.session_id] if launch.session_id else []
        return ["pi", "--name", launch.name, *words, "--", launch.prompt]

    def trust_variables(self, original: str, folder: str, files: Path) -> dict[str, str]:
        """Gives a worktree the user's decision for the original, or for its nearest parent."""
        from pathlib import Path

        from bus.config_files.json_toml import with_comments

        saved = with_comments(Path(config_folder(), "trust.json"))
        place = Path(original).resolve()
        found = (saved.get(str(each)) for each in (place, *place.parents))
        decision = next((each for each in found if isinstance(each, bool)), None)
        if decision is None or folder == original:
            return {}
        return {"BUS_PI_TRUST": json.dumps({os.path.realpath(folder): "yes" if decision else "no"})}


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


HOST = Pi()
