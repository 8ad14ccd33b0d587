"""OpenCode. docs/hosts.md has the version that these facts were checked against."""

from __future__ import annotations

import os

from bus.agents.model import NEVER_ASKS
from bus.errors import RefusedError
from bus.fast import json
from bus.hosts.calls import questions_in_words
from bus.hosts.command_lines import narrower, values_of
from bus.hosts.relayed import Relayed
from bus.system import folders, processes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bus.agents.model import Agent, Session
    from bus.hosts.base import Host
    from bus.hosts.events import HookEvent, Launch, Process
    from bus.launch_records import LaunchRecord

# OpenCode has no flag that makes it ask. So some of a child's options set variables, for
# `narrowing`. Each may be given several times.
ASKS = "BUS_OPENCODE_ASKS"
"""The permissions that it asks about, with commas between."""
KEEPS = "BUS_OPENCODE_KEEPS"
"""Its parent's restrictions. As an option, one of them: the rule and then its exceptions."""

_NO_EDITS = f'{KEEPS}=[["edit","*","deny"]]'
_UNKNOWN = "(whatever it is: bus's plugin has not reported this OpenCode's rules)"


def config_folder() -> str:
    """OpenCode reads this folder also if OPENCODE_CONFIG_DIR names another."""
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
        event.prompt = _unquoted(event.prompt)
        if event.kind in ("start", "prompt", "stop"):
            from bus.hosts.opencode import permissions

            # Even plan runs any command unasked, unless its user says otherwise.
            agent = permissions.of_process(event.session.pid)
            asks = agent and agent.usual("bash") != "allow"
            event.permission_mode = agent.mode if agent and asks else NEVER_ASKS
        if name := payload.get("agent"):  # For `resume`, as if it had been started so.
            event.command = [*processes.command(event.session.pid), f"--agent={name}"]
        if questions := payload.get("questions"):
            event.is_question, event.call = True, questions_in_words(questions)
        return event

    def take_note(self, note: dict[str, Any]) -> None:
        from bus.hosts.opencode import permissions

        if note["type"] == "agent":
            permissions.keep(os.getppid(), note)
        else:
            super().take_note(note)

    def takes_answers(self, *, is_headless: bool) -> bool:
        return not is_headless  # `opencode run` refuses each such call at once.

    def never_asks(self, options: list[str], folder: str) -> bool:
        return "bash" not in _asks(options)

    def mode_of(self, options: list[str], folder: str) -> str:
        asks = _asks(options)
        return f"asks before {', '.join(asks)}" if asks else "as its settings allow"

    def permission_of(self, agent: Agent) -> str:
        from bus.hosts.opencode import permissions

        at_work = permissions.of_caller()
        return at_work.mode if at_work else narrower(super().permission_of(agent), "default")

    def denials(self, folder: str, *, of_caller: bool) -> list[str]:
        from bus.hosts.opencode import permissions

        if not of_caller:
            return []
        at_work = permissions.of_caller()
        return [*map(str, at_work.restrictions())] if at_work else [_UNKNOWN]

    def limits_of(self, parent: Agent, child: Host, folder: str) -> list[str]:
        from bus.hosts.opencode import permissions

        if os.environ.get("BUS_OPENCODE_IS_SUBAGENT"):
            raise RefusedError(
                "a child would not be under the rules of a subagent, or of a conversation in the "
                "background; leave the command to the conversation on screen"
            )
        if child is not self or not (at_work := permissions.of_caller()):
            return super().limits_of(parent, child, folder)
        self.require_no_new_code(parent.cwd, folder)
        asks, kept = at_work.for_a_child()
        keeps = [f"{KEEPS}={json.dumps([*map(list, rules)])}" for rules in kept]
        return [*(f"{ASKS}={name}" for name in asks), *keeps]

    def require_no_new_code(self, parents_folder: str | None, folder: str) -> None:
        from bus.hosts.opencode import project_code

        project_code.require_none_new(parents_folder, folder)

    def limits(self, parent_mode: str) -> list[str]:
        reads_only = [_NO_EDITS, "--agent=plan"] if parent_mode in ("plan", "dontAsk") else []
        return [_asking_as(parent_mode), *reads_only]

    def resumed_options(
        self, record: LaunchRecord, callers_mode: str | None, limits: list[str], extra: list[str]
    ) -> list[str]:
        """Keeps its last agent. What made it ask may have been a variable, which is lost."""
        own = [word for word in record.as_child.get("options", ()) if _is_variable(word)]
        if not own and (mode := self.recorded_mode(record)) != NEVER_ASKS:
            own = [_asking_as(mode)]
        options = [*own, *limits, *self.options(callers_mode, extra)]
        last = [] if values_of(options, "--agent") else values_of(record.command, "--agent")[-1:]
        return [*options, *(f"--agent={name}" for name in last)]

    def launch(self, launch: Launch) -> list[str]:
        kept = ",".join(dict.fromkeys(_values(launch.options, KEEPS)))
        variables = [f"{ASKS}={','.join(asks)}"] if (asks := _asks(launch.options)) else []
        variables += [f"{KEEPS}=[{kept}]"] if kept else []
        words = [word for word in launch.options if not _is_variable(word)]
        words += [f"--session={launch.session_id}"] if launch.session_id else []
        if launch.is_headless:
            words = ["run", "--format=json", f"--title={launch.name}", *words, launch.prompt]
        elif not launch.session_id:
            words += [f"--prompt={launch.prompt}"]
        return [*(["env", *variables] if variables else []), "opencode", *words]


def _unquoted(prompt: str) -> str:
    """Removes the quotes that `opencode run` puts around a prompt, which would hide bus's words."""
    is_quoted = " " in prompt and prompt[0] == prompt[-1] == '"'
    return prompt[1:-1].replace('\\"', '"') if is_quoted else prompt


def _asking_as(mode: str) -> str:
    may_edit = mode in ("acceptEdits", "auto")
    return f"{ASKS}=bash,webfetch,websearch" + ("" if may_edit else ",edit")


def _is_variable(option: str) -> bool:
    return option.partition("=")[0] in (ASKS, KEEPS)


def _values(options: list[str], variable: str) -> list[str]:
    return [word.partition("=")[2] for word in options if word.startswith(f"{variable}=")]


def _asks(options: list[str]) -> list[str]:
    return sorted({name for names in _values(options, ASKS) for name in names.split(",")})


HOST = OpenCode()
