"""Codex CLI. docs/hosts.md has the version that these facts were checked against.

Its sessions share one daemon, whose environment and pane are those of whichever session started
it. So a session is known by its thread id alone.
"""

from __future__ import annotations

import os
import pwd
import sys

from bus.agents.model import Session
from bus.hosts import shell_noise
from bus.hosts.base import CHILD_VARIABLE, Host
from bus.hosts.calls import words_in
from bus.hosts.command_lines import shell_word
from bus.hosts.events import HookEvent, HookReply
from bus.system import folders

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from bus.agents.model import Agent
    from bus.hosts.events import Process

_AFTER_CLEAR = (
    "bus: Codex does not say which session was cleared, so this one has a new mailbox and is not "
    "armed. To get the old one back, type `$bus name OLD_NAME`; it is free a minute after /clear."
)


def config_folder(env: Mapping[str, str] = os.environ) -> str:
    return env.get("CODEX_HOME") or os.path.expanduser("~/.codex")


def own_rollout() -> str:
    from bus.hosts.codex import transcript

    return transcript.find(config_folder(), os.environ["CODEX_THREAD_ID"])


class Codex(Host):
    name = "codex"
    title = "Codex"
    event_kinds = {  # noqa: RUF012
        "SessionStart": "start",
        "UserPromptSubmit": "prompt",
        "PostToolUse": "tools",
        "PermissionRequest": "unanswered_dialog",  # No later event says that it is still open.
        "Stop": "stop",
        "Interrupt": "failure",
        "SessionEnd": "end",
    }
    # Only the event names the session, and to read its start takes a second process.
    flag_script = r"""set -- "$flags"/codex.*
        [ -e "$1" ] || exit 0
        head=$(dd bs=52 count=1 2>/dev/null) id=${head#'{"session_id":"'}
        case $id in
            *[!0-9a-f\"-]* | *[!\"] | "") flag=${1##*/} ;; # Not as expected, so Python reads it.
            *) flag=codex.${id%?}.None ;;
        esac"""
    page_bytes = 8000  # It cuts at 10,000 bytes, for a model that it does not know.
    hooks_each_call = True
    wake_fix = "start Codex with `codex` on its PATH"
    arm_command = "$bus"
    sandbox_program = "codex-linux-sandbox"

    def size(self, words: str) -> int:
        """It allows 2,500 tokens, and takes four bytes for a token."""
        return len(words.encode(errors="replace"))

    def bus_command(self) -> str:
        return shell_word(os.path.join(config_folder(), "skills", "bus", "bus"))

    def session(self, session_id: str, env: Mapping[str, str], cwd: str | None) -> Session:
        lock = f"{config_folder(env)}/thread-writer-locks/{session_id}.lock"
        child_id = env.get(CHILD_VARIABLE)
        return Session(host=self.name, session_id=session_id, lock=lock, cwd=cwd, child_id=child_id)

    def own_session(self) -> Session:
        # A subagent has a thread of its own, but is in its parent's session.
        session_id = os.environ.get("CODEX_SESSION_ID") or os.environ["CODEX_THREAD_ID"]
        return self.session(session_id, os.environ, folders.current())

    def is_in_sandbox(self) -> bool:
        """CODEX_SANDBOX is set on macOS only, and the other wherever the network is closed."""
        return any(map(os.environ.get, ("CODEX_SANDBOX", "CODEX_SANDBOX_NETWORK_DISABLED")))

    def is_confined(self, agent: Agent) -> bool:
        # A rule may let this one command out of the session's sandbox.
        return self.is_in_sandbox() or self.is_sandboxed(agent)

    def is_own_process(self, pid: int, command: list[str]) -> bool:
        return os.path.basename(command[0]).startswith("codex")  # Its sandbox's first one too.

    def event(self, payload: dict[str, Any], process: Process) -> HookEvent:
        from bus.hosts.codex import transcript

        event = super().event(payload, process)
        event.in_subagent = "agent_id" in payload
        event.turn = payload.get("turn_id")
        event.tool_output = words_in(payload.get("tool_response", ""))
        if event.call and not transcript.asks_a_person(event.transcript or ""):
            event.call = None  # So that the hook does not keep its reviewer waiting.
        if event.prompt.startswith("$"):  # Its way to name a skill.
            event.prompt = "/" + event.prompt[1:]
        if event.kind in ("start", "prompt", "tools", "stop") and not event.in_subagent:
            event.noise = self.noise()
        return event

    def output(self, event: HookEvent, answer: HookReply) -> dict[str, Any]:
        if event.kind == "stop":  # It takes no context, but marks a reason as being a hook's.
            answer = HookReply(refusal=answer.context, notice=answer.notice)
        elif event.kind == "start" and event.cause == "clear":
            notice = " | ".join(filter(None, [_AFTER_CLEAR, answer.notice]))
            answer = HookReply(context=answer.context, notice=notice)
        return super().output(event, answer)

    def noise(self) -> str:
        """It runs hooks in the account's shell, if it knows that one, whatever $SHELL says."""
        try:
            shell = pwd.getpwuid(os.getuid()).pw_shell
        except KeyError:
            shell = ""
        if os.path.basename(shell) not in ("bash", "zsh", "sh"):
            shell = "zsh" if sys.platform == "darwin" else "bash"
        return shell_noise.of(shell)

    def takes_answers(self, *, is_headless: bool) -> bool:
        """In a terminal, it shows the dialog only after the hook. Only JSON can allow a call."""
        return is_headless and not self.noise()

    def is_sandboxed(self, agent: Agent) -> bool:
        from bus.hosts.codex import transcript

        return transcript.is_sandboxed(own_rollout())

    def is_idle(self, agent: Agent) -> bool:
        from bus.hosts.codex import transcript

        return bool(transcript.end_of_turn(config_folder(), agent))

    def wake_command(self, agent: Agent, words: str) -> list[str] | None:
        import shutil

        program = shutil.which("codex")
        options = [f"--thread={agent.session_id}", f"--message={words}"]
        return [program, "queue", *options] if program else None


HOST = Codex()
