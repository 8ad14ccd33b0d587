"""OpenCode. docs/hosts.md has the version that these facts were checked against."""

from __future__ import annotations

import os

from bus.agents.model import NEVER_ASKS
from bus.hosts.base import narrower, questions_in_words, values_of
from bus.hosts.relayed import Relayed
from bus.system import folders, processes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bus.agents.model import Session
    from bus.hosts.base import HookEvent, Launch, Process
    from bus.launch_records import LaunchRecord

_ASKS = "BUS_OPENCODE_ASKS="
"""Starts an option that is a variable, for hooks/opencode.js: OpenCode has no flag for asking."""


def config_folder() -> str:
    base = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return os.path.join(base, "opencode")


class OpenCode(Relayed):
    name = "opencode"
    title = "OpenCode"
    pid_variable = "OPENCODE_PID"
    hooks_each_call = True
    continues_with_a_prompt = False  # It takes --prompt only on its home screen.
    wake_fix = "bring its conversation back on screen, or restart it after `bus install`"

    def own_session(self) -> Session | None:
        session_id = os.environ.get("BUS_OPENCODE_SESSION")
        return self.session(session_id, os.environ, folders.current()) if session_id else None

    def event(self, payload: dict[str, Any], process: Process) -> HookEvent:
        event = super().event(payload, process)
        if rules := payload.get("rules"):
            event.permission_mode = _mode(rules, processes.command(event.session.pid))
        if questions := payload.get("questions"):
            event.is_question, event.call = True, questions_in_words(questions)
        return event

    def takes_answers(self, *, is_headless: bool) -> bool:
        return not is_headless  # `opencode run` refuses each such call at once.

    def never_asks(self, options: list[str], folder: str) -> bool:
        return not any(option.startswith(_ASKS) for option in options)

    def mode_of(self, options: list[str], folder: str) -> str:
        asks = next((word.removeprefix(_ASKS) for word in options if word.startswith(_ASKS)), None)
        return f"asks before {asks}" if asks else "as its settings allow"

    def denials(self, folder: str, *, of_caller: bool) -> list[str]:
        from bus.hosts.opencode import permissions

        return permissions.denials(config_folder(), folder)

    def limits(self, parent_mode: str) -> list[str]:
        may_edit = parent_mode in ("acceptEdits", "auto")
        asks = [_ASKS + "bash,webfetch,websearch" + ("" if may_edit else ",edit")]
        return [*asks, "--agent", "plan"] if parent_mode in ("plan", "dontAsk") else asks

    def resumed_options(
        self, record: LaunchRecord, callers_mode: str | None, limits: list[str], extra: list[str]
    ) -> list[str]:
        mode = narrower(self.recorded_mode(record), callers_mode)
        agent = [f"--agent={name}" for name in values_of(record.command, "--agent")[-1:]]
        if callers_mode is None:
            own = [word for word in record.as_child.get("options", ()) if word.startswith(_ASKS)]
            return [*own, *(["--agent=plan"] if mode == "plan" else agent), *extra]
        return [*limits, *([] if mode == "plan" else agent), *self.options(mode, extra)]

    def launch(self, launch: Launch) -> list[str]:
        variables = [word for word in launch.options if word.startswith(_ASKS)]
        words = [word for word in launch.options if word not in variables]
        words += [f"--session={launch.session_id}"] if launch.session_id else []
        if launch.is_headless:
            words = ["run", "--format=json", f"--title={launch.name}", *words, launch.prompt]
        elif not launch.session_id:
            words += [f"--prompt={launch.prompt}"]
        return [*(["env", *variables] if variables else []), "opencode", *words]


def _mode(rules: list[dict[str, str]], command: list[str]) -> str:
    """Returns the permission mode that an agent's rules come to. The last that matches decides."""

    def usual(permission: str) -> str:
        matching = (r for r in rules[::-1] if r["permission"] in (permission, "*"))
        action = next((rule["action"] for rule in matching if rule["pattern"] == "*"), "ask")
        return "allow" if action == "ask" and "--auto" in command else action

    if usual("edit") == "deny":
        return "plan"
    if usual("bash") == "allow":
        return NEVER_ASKS
    return "acceptEdits" if usual("edit") == "allow" else "default"


HOST = OpenCode()
