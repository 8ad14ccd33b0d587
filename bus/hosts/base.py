"""What bus needs to know of a host to deliver its mail. Each overrides what differs for it.

Three more parts are loaded only when they are asked for, each from a module in the host's folder:
its `transcript`, its `permissions`, and the `launching` of a child.
"""

from __future__ import annotations

import os

from bus.agents.model import Session
from bus.hosts import MARKERS
from bus.hosts.calls import whole_call
from bus.hosts.events import HookEvent
from bus.system import folders, tmux

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from bus.agents.model import Agent
    from bus.hosts.events import HookReply, Process, Task
    from bus.hosts.launching import Launching
    from bus.hosts.permissions import Permissions
    from bus.hosts.transcripts import Transcript
    from bus.kinds import EventKind

CHILD_VARIABLE = "BUS_CHILD"
"""Names the agent that bus made for a session that it is about to start."""


class Host:
    name: str
    title: str
    event_kinds: Mapping[str, EventKind]
    """By the host's own names for its events."""
    flag_script: str
    """Shell lines for hooks/gate.sh that set `$flag` to `Agent.flag` for the calling session."""
    page_bytes = 20_000
    """How much mail a command may print without the host cutting it."""
    pid_variable: str | None = None
    context_limit = 10_000
    """How much a hook may add, as `size` counts it."""
    continuations = 8
    """Times in a row that a hook may prolong a turn."""
    prolongs_by_prompt = False
    """What its stop hook says comes back as the user's next prompt, so it must carry no mail."""
    hooks_each_call = False
    """Calls that run side by side each run the tool hook, at once or in any order."""
    takes_mail_mid_turn = True
    wakes_only_by_keys = False
    takes_keys = True
    """If not, bus never types into its pane, and so must not claim to listen there."""
    wake_fix = "unless it is a headless run, type /reload-plugins there"
    """What its user can do if nothing listens for a session."""
    arm_command = "/bus"
    """What its user types to let mail wake a session."""
    sandbox_program: str | None = None
    """The first process of its sandbox, if the host's own pid cannot show that there is one."""

    @property
    def transcript(self) -> Transcript:
        part: Transcript = self._part("transcript", "Transcript")
        return part

    @property
    def permissions(self) -> Permissions:
        part: Permissions = self._part("permissions", "Permissions")
        return part

    @property
    def launching(self) -> Launching:
        part: Launching = self._part("launching", "Launching")
        return part

    def _part(self, module: str, name: str) -> Any:
        """Makes the part, whose class is named like the host's, as in `ClaudeTranscript`."""
        found = __import__(f"bus.hosts.{self.name}.{module}", fromlist=[name])
        return getattr(found, type(self).__name__ + name)(self)

    def size(self, words: str) -> int:
        """In UTF-16 code units."""
        return len(words) if words.isascii() else sum(1 + (sign > "\uffff") for sign in words)

    def bus_command(self) -> str | None:
        """The `bus` that `install` leaves if the host adds none to PATH, as a shell word."""
        return None

    def how_to_run(self) -> str | None:
        launcher = self.bus_command()
        return launcher and f"If the shell cannot find `bus`, run it as {launcher}"

    def own_session(self) -> Session | None:
        """Returns the session that runs this command, if the host tells its commands that."""
        return self.session(os.environ[MARKERS[self.name]], os.environ, folders.current())

    def is_own_process(self, pid: int, command: list[str]) -> bool:
        """Whether this ancestor of a command is the host. Hosts can run in each other's shells."""
        return str(pid) == os.environ.get(self.pid_variable or "")

    def is_in_sandbox(self) -> bool:
        """Whether this command's environment says that the host's sandbox holds it."""
        return False

    def is_confined(self, agent: Agent) -> bool:
        """Whether the calling session, which never asks, is still kept from doing just anything."""
        return self.is_in_sandbox()

    def session(self, session_id: str, env: Mapping[str, str], cwd: str | None) -> Session:
        pid = env.get(self.pid_variable or "", "")
        server, pane = tmux.here(env)
        return Session(
            host=self.name,
            session_id=session_id,
            pid=int(pid) if pid.isdecimal() else None,
            cwd=cwd,
            tmux=server,
            pane=pane,
            child_id=env.get(CHILD_VARIABLE),
        )

    def event(self, payload: dict[str, Any], process: Process) -> HookEvent:
        """Reads the fields that hosts spell alike."""
        name, cwd = payload["hook_event_name"], payload.get("cwd") or process.cwd
        return HookEvent(
            name=name,
            kind=self.event_kinds[name],
            process=process,
            session=self.session(payload["session_id"], process.env, cwd),
            cause=payload.get("source") or payload.get("reason"),
            permission_mode=payload.get("permission_mode"),
            prompt=payload.get("prompt", ""),
            is_typed="prompt" in payload,
            last_words=payload.get("last_assistant_message"),
            transcript=payload.get("transcript_path"),
            call=whole_call(payload) if name == "PermissionRequest" else None,
        )

    def output(self, event: HookEvent, answer: HookReply) -> dict[str, Any]:
        output: dict[str, Any] = {"systemMessage": answer.notice} if answer.notice else {}
        specific: dict[str, Any] = {"additionalContext": answer.context} if answer.context else {}
        if "dialog" in event.kind and (answer.refusal or answer.allows):
            denial = {"behavior": "deny", "message": answer.refusal}
            specific = {"decision": {"behavior": "allow"} if answer.allows else denial}
        elif answer.refusal and event.kind == "edit":
            specific = {"permissionDecision": "deny", "permissionDecisionReason": answer.refusal}
        elif answer.refusal:
            output |= {"decision": "block", "reason": answer.refusal}
        if specific:
            output["hookSpecificOutput"] = {"hookEventName": event.name, **specific}
        return output

    def take_note(self, note: dict[str, Any]) -> None:
        """Keeps what its plugin has told the resident process, outside any event."""

    def noise(self) -> str:
        """What the shell that runs its hooks prints as it starts."""
        return ""

    def takes_prompts(self, pid: int) -> bool:
        """Whether this process of the host, which has no terminal, stays open between turns."""
        return False

    def takes_answers(self, *, is_headless: bool) -> bool:
        """Whether its dialog's hook can wait and then answer, and hides no dialog by waiting."""
        return False

    def is_at_dialog(self, agent: Agent) -> bool | None:
        """Whether its screen shows a dialog, or None if the host does not say."""
        return None

    def title_of(self, agent: Agent) -> str | None:
        """The name that its user has given the session, which hooks learn only at a prompt."""
        return None

    def tasks(self, agents: list[Agent]) -> list[Task]:
        """Returns the entries in the host's own task lists of these live agents."""
        return []

    def is_idle(self, agent: Agent) -> bool | None:
        """Whether the host says that no turn is running, or None. Use `hosts.is_idle`."""
        return None

    def is_sandboxed(self, agent: Agent) -> bool:
        """Whether the calling session's commands may be confined by a sandbox."""
        return True

    def wake_command(self, agent: Agent, words: str) -> list[str] | None:
        """The host's own command for starting a turn."""
        return None

    def is_at_empty_prompt(self, screen: list[str], column: int, row: int) -> bool:
        """Given a pane's lines and cursor: would keys reach an empty prompt, and nothing else?"""
        return False
