"""Codex CLI. docs/hosts.md has the version that these facts were checked against.

Its sessions share one daemon, whose environment and pane are those of whichever session started
it. So a session is known by its thread id alone.
"""

from __future__ import annotations

import os
import pwd
import sys

from bus.agents.model import Session
from bus.errors import RefusedError
from bus.hosts import shell_noise, transcripts
from bus.hosts.base import CHILD_VARIABLE, Host
from bus.hosts.calls import words_in
from bus.hosts.codex import transcript
from bus.hosts.command_lines import narrower, shell_word
from bus.hosts.events import Failure, HookEvent, HookReply
from bus.system import folders

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping
    from pathlib import Path
    from typing import Any

    from bus.agents.model import Agent
    from bus.hosts.events import Launch, Process
    from bus.hosts.meter import Meter
    from bus.hosts.transcripts import Row
    from bus.kinds import Finding
    from bus.launch_records import LaunchRecord

_AFTER_CLEAR = (
    "bus: Codex does not say which session was cleared, so this one has a new mailbox and is not "
    "armed. To get the old one back, type `$bus name OLD_NAME`; it is free a minute after /clear."
)


def config_folder(env: Mapping[str, str] = os.environ) -> str:
    return env.get("CODEX_HOME") or os.path.expanduser("~/.codex")


def _own_rollout() -> str:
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
    startup_dialogs = {  # noqa: RUF012
        "Hooks need review": "Codex asks whether to trust the hooks; start it once and accept",
        "Trust this folder?": "Codex asks whether to trust its folder; open it there and accept",
        "Sign in with ChatGPT": "Codex asks you to sign in; run `codex login`",
        "Skip until next version": "Codex offers an update; start it once, and update or skip it",
        "Use existing model": "Codex offers a new model; start it once and choose",
    }

    def size(self, words: str) -> int:
        """It allows 2,500 tokens, and takes four bytes for a token."""
        return len(words.encode(errors="replace"))

    def launcher(self) -> str:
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
        """It sets the first on macOS only, and the second unless the network is allowed."""
        return any(map(os.environ.get, ("CODEX_SANDBOX", "CODEX_SANDBOX_NETWORK_DISABLED")))

    def is_confined(self, agent: Agent) -> bool:
        # A rule may let this one command out of the session's sandbox.
        return self.is_in_sandbox() or self.is_sandboxed(agent)

    def is_own_process(self, pid: int, command: list[str]) -> bool:
        return os.path.basename(command[0]).startswith("codex")  # Its sandbox's first one too.

    def event(self, payload: dict[str, Any], process: Process) -> HookEvent:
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

    def conversation(self, event: HookEvent, since: int) -> list[Row] | None:
        return transcripts.rows_since(event.transcript, since, transcript.row)

    def check_transcript(self, event: HookEvent, mark: str, printed_at: int) -> Finding | None:
        def is_whole(words: str) -> bool:
            _, *after = words.split(mark.strip("<>"))
            return len(after) > 1 and "Full hook output saved to" not in after[-1]

        rows = self.conversation(event, printed_at)
        return None if rows is None else transcripts.check(rows, is_whole)

    def recent(self, path: str) -> Iterator[tuple[str, str]]:
        return transcript.recent(path)

    def takes_answers(self, *, is_headless: bool) -> bool:
        """In a terminal, it shows the dialog only after the hook. Only JSON can allow a call."""
        return is_headless and not self.noise()

    def never_asks(self, options: list[str], folder: str) -> bool:
        from bus.hosts.codex import options as command_line

        return command_line.approval(config_folder(), options, folder) == "never"

    def recorded_mode(self, record: LaunchRecord) -> str:
        try:
            return transcript.permission(record.transcript or "")
        except RefusedError:
            raise RefusedError(
                "its sandbox hid files, which bus cannot pass on",
                f"run `codex resume {record.session_id}` with its old options",
            ) from None

    def resumed_options(
        self, record: LaunchRecord, callers_mode: str | None, limits: list[str], extra: list[str]
    ) -> list[str]:
        from bus.hosts.codex import options as command_line

        mode = narrower(self.recorded_mode(record), callers_mode)
        if mode == "bypassPermissions":
            old = ["--sandbox", transcript.NO_SANDBOX, "--ask-for-approval", "never"]
        elif callers_mode:
            return [*limits, *self.options(mode, extra)]
        else:
            old = self.limits(mode)
            if record.permission_mode == "bypassPermissions":  # It never asked, in its sandbox.
                old = command_line.overridden(old, ["--ask-for-approval", "never"])
        return [*limits, *command_line.overridden(old, extra)]

    def silent_failure(self, agent: Agent) -> Failure | None:
        from bus.hosts.codex import failures

        return failures.of_turn(transcript.end_of_turn(config_folder(), agent) or {})

    def is_run_retrying(self, files: Path) -> bool:
        from bus.hosts.meter import OUTPUT

        return transcript.is_reconnecting(str(files / OUTPUT))

    def meter(self, folder: str) -> Meter:
        from bus.hosts.codex.meter import CodexMeter

        return CodexMeter(config_folder())

    def is_sandboxed(self, agent: Agent) -> bool:
        return transcript.is_sandboxed(_own_rollout())

    def is_idle(self, agent: Agent) -> bool:
        return bool(transcript.end_of_turn(config_folder(), agent))

    def wake_command(self, agent: Agent, words: str) -> list[str] | None:
        import shutil

        program = shutil.which("codex")
        options = [f"--thread={agent.session_id}", f"--message={words}"]
        return [program, "queue", *options] if program else None

    def permission_of(self, agent: Agent) -> str:
        # Its hooks say bypassPermissions of any session that never asks, sandboxed or not.
        # By thread, since a subagent may be allowed less than its session.
        return transcript.permission(_own_rollout())

    def denials(self, folder: str, *, of_caller: bool) -> list[str]:
        from bus.hosts.codex import permissions

        return permissions.denials(config_folder(), folder)

    def limits(self, parent_mode: str) -> list[str]:
        from bus.hosts.codex import permissions

        return permissions.limits(config_folder(), parent_mode)

    def sandbox_options(self, folder: str) -> list[str]:
        from bus.hosts import sandbox_trial

        sandbox_trial.require(self.title, ["codex", "sandbox", "--", "true"], "install bubblewrap")
        return ["--sandbox", "workspace-write", "--ask-for-approval", "never"]

    def joined(self, granted: list[str], others: list[str]) -> list[str]:
        from bus.hosts.codex import options as command_line

        if granted[:1] != ["--sandbox"]:
            return [*granted, *others]
        return command_line.overridden(granted[:4], [*granted[4:], *others])

    def mode_of(self, options: list[str], folder: str) -> str:
        from bus.hosts.codex import options as command_line

        return command_line.sandbox(config_folder(), options, folder)

    def require_a_start(self, options: list[str], folder: str, *, is_headless: bool) -> None:
        from bus.hosts.codex import options as command_line

        if is_headless:
            command_line.require_a_headless_start(config_folder(), options, folder)

    def launch(self, launch: Launch) -> list[str]:
        from bus.hosts.codex import options as command_line

        resume, thread = (["resume"], [launch.session_id]) if launch.session_id else ([], [])
        if launch.is_headless:
            # It would refuse a folder outside git, even one that its user trusts.
            mode = ["exec", "--json", "--skip-git-repo-check"]
            words = [*mode, *command_line.for_exec(launch.options), *resume]
        else:  # In the daemon it would have another session's environment, and outlive its window.
            words = [*resume, "--no-daemon", *launch.options]
        return ["codex", *words, "--", *thread, launch.prompt]


HOST = Codex()
