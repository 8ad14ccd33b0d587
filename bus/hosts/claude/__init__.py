"""Claude Code. docs/hosts.md has the version that these facts were checked against."""

from __future__ import annotations

import os

from bus import text
from bus.errors import RefusedError
from bus.fast import json
from bus.hosts.base import Host
from bus.hosts.calls import questions_in_words, words_in
from bus.hosts.command_lines import narrower
from bus.hosts.events import Failure, HookEvent
from bus.system import processes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from bus.agents.model import Agent, Session
    from bus.hosts.events import Launch, Process, Task
    from bus.hosts.meter import Meter
    from bus.kinds import Finding
    from bus.launch_records import LaunchRecord

MONITOR_DESCRIPTION = "bus mail"  # As in plugin/monitors.json.
_NOTIFICATION = "<task-notification>"
_OUTAGES = ("rate_limit", "overloaded", "server_error")  # The last is also a lost connection.
_OF_THE_REQUEST = ("invalid_request", "max_output_tokens")
_OF_THE_ACCOUNT = (
    *("authentication_failed", "oauth_org_not_allowed", "account_on_hold"),
    *("verification_required", "billing_error", "cloud_credential_error"),
)


def config_folder() -> str:
    return os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude")


class Claude(Host):
    name = "claude"
    title = "Claude Code"
    pid_variable = "CLAUDE_PID"
    reports_dollars = True
    flag_script = "flag=claude.$CLAUDE_CODE_SESSION_ID.$CLAUDE_PID"
    startup_dialogs = {  # noqa: RUF012
        "trust this folder": "Claude Code asks whether to trust its folder; open it and accept",
        "trust this repository": "Claude Code asks whether to trust the repository; start "
        "`claude` there once, and accept",
        "Choose the text style": "Claude Code has not been set up; start it once, and sign in",
        "use this API key?": "Claude Code asks whether to use your key; start it once and answer",
        "found in this project": "Claude Code asks about an MCP server; start it there and answer",
        "Allow external CLAUDE.md": "Claude Code asks about imports; start it there and answer",
        "Settings Error": "Claude Code cannot read its settings; start it there to see why",
    }
    event_kinds = {  # noqa: RUF012
        "SessionStart": "start",
        "UserPromptSubmit": "prompt",
        "PreToolUse": "edit",
        "PostToolUse": "skill",
        "PostToolBatch": "tools",
        "PermissionRequest": "dialog",
        "Notification": "unanswered_dialog",
        "Stop": "stop",
        "StopFailure": "failure",
        "SessionEnd": "end",
    }

    def event(self, payload: dict[str, Any], process: Process) -> HookEvent:
        event = super().event(payload, process)
        event.session.cwd = process.env.get("CLAUDE_PROJECT_DIR") or event.session.cwd
        event.in_subagent, event.subagent_id = "agent_id" in payload, payload.get("agent_id")
        event.title = payload.get("session_title")
        event.turn = payload.get("prompt_id")
        arguments = payload.get("tool_input") or {}
        event.path = arguments.get("file_path") or arguments.get("notebook_path")
        if event.kind == "dialog" and payload.get("tool_name") == "AskUserQuestion":
            asked = questions_in_words(arguments.get("questions") or [])
            event.is_question, event.call = True, asked or words_in(arguments)
        event.skill = arguments.get("skill")
        event.prompt = str(arguments.get("args") or "") if event.skill else event.prompt
        event.is_typed &= payload.get("source") not in ("loop_wakeup", "schedule_wakeup")
        timers = payload.get("session_crons") or ()
        event.scheduled = "\n".join(text.line(timer.get("prompt", "")) for timer in timers) or None
        results = (call.get("tool_response", "") for call in payload.get("tool_calls", ()))
        event.tool_output = "\n".join(map(words_in, results))
        event.has_background_work = bool(payload.get("session_crons")) or any(
            task.get("description") != MONITOR_DESCRIPTION
            for task in payload.get("background_tasks", ())
        )
        if event.prompt.startswith((_NOTIFICATION, "<cross-session-message")):
            event.is_typed, event.prompt = False, _monitor_line(event.prompt)
        elif event.prompt.startswith("<channel "):  # An MCP server's event, as from `bus mcp`.
            tag, _, content = event.prompt.partition(">")
            event.is_typed, event.prompt = False, content.strip() if ' bus="nudge"' in tag else ""
        if event.kind == "start" and (job := process.env.get("CLAUDE_JOB_DIR")):
            event.is_spare = bool(_status(event.session).get("spare"))
            moved_from = _read_object(f"{job}/state.json").get("movedFromSessionId")
            if moved_from and event.cause == "fork":
                event.session.moved_from = str(moved_from)
        elif event.kind == "failure":
            event.failure = _failure(payload.get("error"), event.last_words)
            event.last_words = None
        elif event.kind == "end":
            from bus.hosts.claude import transcript

            event.is_moving = transcript.is_continued(event.transcript or "")
        return event

    def check_transcript(self, event: HookEvent, mark: str, printed_at: int) -> Finding | None:
        from bus.hosts.claude import transcript

        return transcript.check(event.transcript or "", mark, printed_at)

    def was_rewound(self, event: HookEvent) -> bool:
        from bus.hosts.claude import transcript

        return transcript.was_rewound(event.transcript or "")

    def last_words(self, event: HookEvent) -> str | None:
        from bus.hosts.claude import transcript

        return transcript.last_words(event.transcript or "")

    def users_output(self, event: HookEvent, since: int) -> str:
        from bus.hosts.claude import transcript

        return transcript.users_output(event.transcript or "", since)

    def recent(self, path: str) -> Iterator[tuple[str, str]]:
        from bus.hosts.claude import transcript

        return transcript.recent(path)

    def takes_prompts(self, pid: int) -> bool:
        """An editor or the SDK holds it open in this way."""
        return " --input-format stream-json" in " ".join(processes.command(pid)).replace("=", " ")

    def takes_answers(self, *, is_headless: bool) -> bool:
        return True

    def is_at_dialog(self, agent: Agent) -> bool | None:
        status = _status(agent)
        return status.get("status") == "waiting" if status.get("entrypoint") == "cli" else None

    def has_run(self, event: HookEvent, since: int) -> bool:
        from bus.hosts.claude import transcript

        path = event.transcript or ""
        if event.subagent_id:
            path = f"{path.removesuffix('.jsonl')}/subagents/agent-{event.subagent_id}.jsonl"
        return transcript.has_run(path, f"{event.call}", since)

    def never_asks(self, options: list[str], folder: str) -> bool:
        try:
            return self.mode_of(options, folder) == "bypassPermissions"
        except RefusedError:  # Its settings cannot be read, so the safe answer is given.
            return True

    def can_continue(self, session_id: str) -> bool:
        from bus.hosts.claude import transcript

        return bool(transcript.find(config_folder(), session_id))

    def resumed_options(
        self, record: LaunchRecord, callers_mode: str | None, limits: list[str], extra: list[str]
    ) -> list[str]:
        from bus.hosts.claude import permissions

        mode = narrower(self.recorded_mode(record), callers_mode)
        chosen = self.options(mode, extra) if callers_mode else ["--permission-mode", mode, *extra]
        old = record.command, record.cwd or "."
        return [*permissions.kept(*old, limits, with_grants=callers_mode is None), *chosen]

    def title_of(self, agent: Agent) -> str | None:
        status = _status(agent)
        return status.get("name") if status.get("nameSource") == "user" else None

    def is_idle(self, agent: Agent) -> bool | None:
        meanings = {"idle": True, "shell": True, "busy": False, "waiting": False}
        return meanings.get(str(_status(agent).get("status")))

    def tasks(self, agents: list[Agent]) -> list[Task]:
        from bus.hosts.claude import tasks

        return tasks.of(config_folder(), agents)

    def denials(self, folder: str, *, of_caller: bool) -> list[str]:
        from bus.hosts.claude import permissions

        return permissions.denials(config_folder(), folder)

    def limits_of(self, parent: Agent, child: Host, folder: str) -> list[str]:
        from bus.hosts.claude import permissions

        if child is not self:
            return super().limits_of(parent, child, folder)
        return permissions.inherited(config_folder(), parent.cwd or folder, folder)

    def is_at_empty_prompt(self, screen: list[str], column: int, row: int) -> bool:
        # The prompt is one line between two rules, with the cursor just after its sign.
        above, line, below = [*screen, ""][row - 1 : row + 2] if 0 < row < len(screen) else "   "
        is_boxed = above.startswith("────") and below.startswith("────")
        return is_boxed and column == 2 and line.strip() == "\u276f"

    def permission_of(self, agent: Agent) -> str:
        from bus.hosts.claude import permissions

        return permissions.proven(super().permission_of(agent))

    def silent_failure(self, agent: Agent) -> Failure | None:
        """Under --print, it exits without waiting for its StopFailure hook."""
        from bus.hosts.claude import transcript

        path = transcript.find(config_folder(), f"{agent.session_id}")
        error = transcript.last_error(path, agent.activity_at)
        return error and _failure(*error)

    def is_retrying(self, agent: Agent) -> bool:
        from bus.hosts.claude import transcript

        return transcript.is_retrying(transcript.find(config_folder(), f"{agent.session_id}"))

    def meter(self, folder: str) -> Meter:
        from bus.hosts.claude.meter import ClaudeMeter

        return ClaudeMeter(config_folder(), folder)

    def is_sandboxed(self, agent: Agent) -> bool:
        from bus.hosts.claude import permissions

        return permissions.is_sandboxed(config_folder(), agent.cwd or ".")

    def options(self, parent_mode: str | None, extra: list[str]) -> list[str]:
        from bus.hosts.claude import permissions

        return permissions.within(parent_mode, extra)

    def sandbox_options(self, folder: str) -> list[str]:
        from bus.hosts.claude import sandbox

        return sandbox.options()

    def joined(self, granted: list[str], others: list[str]) -> list[str]:
        from bus.hosts.claude import permissions

        return permissions.joined(granted, others) if granted else others

    def mode_of(self, options: list[str], folder: str) -> str:
        from bus.hosts.claude import permissions

        return permissions.mode_of(config_folder(), options, folder)

    def launch(self, launch: Launch) -> list[str]:
        mode = ["--print", "--output-format=stream-json", "--verbose"] if launch.is_headless else []
        mode += [f"--resume={launch.session_id}"] if launch.session_id else []
        # Without the "--", an option that takes a list would swallow the prompt.
        return ["claude", "--name", launch.name, *launch.options, *mode, "--", launch.prompt]


def _failure(error: str | None, words: str | None) -> Failure:
    from bus.hosts.failures import of_error

    failure = of_error(words or f"{error}")
    if error in _OF_THE_ACCOUNT or error in _OUTAGES:
        failure.kind = "outage" if error in _OUTAGES else "account"
    elif failure.kind == "unknown" and error in _OF_THE_REQUEST:
        failure.kind = "request"
    return failure


def _status(session: Agent | Session) -> dict[str, Any]:
    """The file behind `claude agents`. Its format is internal, so it is only a hint."""
    return _read_object(f"{config_folder()}/sessions/{session.pid}.json")


def _read_object(path: str) -> dict[str, Any]:
    try:
        with open(path, encoding="utf-8") as file:
            return dict(json.loads(file.read()))
    except (OSError, ValueError, TypeError):
        return {}


def _monitor_line(prompt: str) -> str:
    """The line, if the prompt is one monitor's event and nothing else."""
    head, _, rest = prompt.partition("</summary>\n<event>")
    is_monitor = head.count("<summary>") == 1 and "<summary>Monitor event: " in head
    return rest.partition("</event>")[0] if is_monitor and _NOTIFICATION not in rest else ""


HOST = Claude()
