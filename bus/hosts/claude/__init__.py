"""Claude Code. docs/hosts.md has the version that these facts were checked against."""

from __future__ import annotations

import os

from bus import text
from bus.fast import json
from bus.hosts.base import Host
from bus.hosts.calls import questions_in_words, words_in
from bus.hosts.events import Failure, HookEvent
from bus.system import processes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bus.agents.model import Agent, Session
    from bus.hosts.events import Process, Task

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
    flag_script = "flag=claude.$CLAUDE_CODE_SESSION_ID.$CLAUDE_PID"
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
            event.failure = failure_of(payload.get("error"), event.last_words)
            event.last_words = None
        elif event.kind == "end":
            from bus.hosts.claude import transcript

            event.is_moving = transcript.is_continued(event.transcript or "")
        return event

    def takes_prompts(self, pid: int) -> bool:
        """An editor or the SDK holds it open in this way."""
        return " --input-format stream-json" in " ".join(processes.command(pid)).replace("=", " ")

    def takes_answers(self, *, is_headless: bool) -> bool:
        return True

    def is_at_dialog(self, agent: Agent) -> bool | None:
        status = _status(agent)
        return status.get("status") == "waiting" if status.get("entrypoint") == "cli" else None

    def title_of(self, agent: Agent) -> str | None:
        status = _status(agent)
        return status.get("name") if status.get("nameSource") == "user" else None

    def is_idle(self, agent: Agent) -> bool | None:
        meanings = {"idle": True, "shell": True, "busy": False, "waiting": False}
        return meanings.get(str(_status(agent).get("status")))

    def tasks(self, agents: list[Agent]) -> list[Task]:
        from bus.hosts.claude import tasks

        return tasks.of(config_folder(), agents)

    def is_at_empty_prompt(self, screen: list[str], column: int, row: int) -> bool:
        # The prompt is one line between two rules, with the cursor just after its sign.
        above, line, below = [*screen, ""][row - 1 : row + 2] if 0 < row < len(screen) else "   "
        is_boxed = above.startswith("────") and below.startswith("────")
        return is_boxed and column == 2 and line.strip() == "\u276f"

    def is_sandboxed(self, agent: Agent) -> bool:
        from bus.hosts.claude import rules

        return rules.is_sandboxed(config_folder(), agent.cwd or ".")


def failure_of(error: str | None, words: str | None) -> Failure:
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
