"""OpenCode. docs/hosts.md has the version that these facts were checked against."""

from __future__ import annotations

import os

from bus.agents.model import NEVER_ASKS
from bus.hosts.calls import questions_in_words
from bus.hosts.relayed import Relayed
from bus.system import folders, processes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bus.agents.model import Session
    from bus.hosts.events import HookEvent, Process

# OpenCode has no flag that makes it ask. So some of a child's options set variables, for
# `narrowing`. Each may be given several times.
ASKS = "BUS_OPENCODE_ASKS"
"""The permissions that it asks about, with commas between."""
KEEPS = "BUS_OPENCODE_KEEPS"
"""Its parent's restrictions. As an option, one of them: the rule and then its exceptions."""


def config_folder() -> str:
    """OpenCode reads this folder also if OPENCODE_CONFIG_DIR names another."""
    base = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return os.path.join(base, "opencode")


class OpenCode(Relayed):
    name = "opencode"
    title = "OpenCode"
    pid_variable = "OPENCODE_PID"
    hooks_each_call = True
    wake_fix = "bring its conversation back on screen, or restart it after `bus install`"

    def own_session(self) -> Session | None:
        session_id = os.environ.get("BUS_OPENCODE_SESSION")
        return self.session(session_id, os.environ, folders.current()) if session_id else None

    def event(self, payload: dict[str, Any], process: Process) -> HookEvent:
        event = super().event(payload, process)
        event.prompt = _unquoted(event.prompt)
        if event.kind in ("start", "prompt", "stop"):
            from bus.hosts.opencode import rules

            # Even plan runs any command unasked, unless its user says otherwise.
            agent = rules.of_process(event.session.pid)
            asks = agent and agent.usual("bash") != "allow"
            event.permission_mode = agent.mode if agent and asks else NEVER_ASKS
        if name := payload.get("agent"):  # For `resume`, as if it had been started so.
            event.command = [*processes.command(event.session.pid), f"--agent={name}"]
        if questions := payload.get("questions"):
            event.is_question, event.call = True, questions_in_words(questions)
        return event

    def take_note(self, note: dict[str, Any]) -> None:
        from bus.hosts.opencode import rules

        if note["type"] == "agent":
            rules.keep(os.getppid(), note)
        else:
            super().take_note(note)

    def takes_answers(self, *, is_headless: bool) -> bool:
        return not is_headless  # `opencode run` refuses each such call at once.


def _unquoted(prompt: str) -> str:
    """Removes the quotes that `opencode run` puts around a prompt, which would hide bus's words."""
    is_quoted = " " in prompt and prompt[0] == prompt[-1] == '"'
    return prompt[1:-1].replace('\\"', '"') if is_quoted else prompt


def is_variable(option: str) -> bool:
    return option.partition("=")[0] in (ASKS, KEEPS)


def variables_in(options: list[str], variable: str) -> list[str]:
    return [word.partition("=")[2] for word in options if word.startswith(f"{variable}=")]


def asked_in(options: list[str]) -> list[str]:
    return sorted({name for names in variables_in(options, ASKS) for name in names.split(",")})


HOST = OpenCode()
