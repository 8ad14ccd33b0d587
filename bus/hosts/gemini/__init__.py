"""Gemini CLI. docs/hosts.md has the version that these facts were checked against."""

from __future__ import annotations

import os

from bus.hosts import shell_noise
from bus.hosts.base import Host
from bus.hosts.calls import whole_call, words_in
from bus.hosts.command_lines import shell_word
from bus.hosts.events import HookEvent, HookReply
from bus.hosts.gemini import options as command_line
from bus.system import processes, tmux

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bus.agents.model import Agent, Session
    from bus.hosts.events import Process

_KEPT_OUTPUT = 32_000  # Hooks see a tool's output whole; of a long one, the model sees the end.
_EMPTY_PROMPTS = (" >   Type your message", " *   Type your message")  # The star is for YOLO.
_DRAFT_INDENT = 40  # Text that starts further right is the footer's.
_BOTTOM = 8  # Lines of the screen, which hold the prompt and the footer.
MODES = {"plan": "plan", "auto_edit": "acceptEdits", "yolo": "bypassPermissions"}
_DIALOGS = {  # What its hook says of each kind of dialog, of those that it describes in full.
    "exec": ("run_shell_command", ("command",)),
    "edit": ("edit", ("filePath", "fileDiff")),
    "info": ("fetch", ("prompt", "urls")),
}


def config_folder() -> str:
    return os.path.join(os.environ.get("GEMINI_CLI_HOME") or os.path.expanduser("~"), ".gemini")


class Gemini(Host):
    name = "gemini"
    title = "Gemini CLI"
    pid_variable = "BUS_HOST_PID"  # From hooks/gate.sh.
    event_kinds = {  # noqa: RUF012
        "SessionStart": "start",
        "BeforeAgent": "prompt",
        "BeforeTool": "edit",
        "AfterTool": "tools",
        "Notification": "unanswered_dialog",  # No later event says that it is still open.
        "AfterAgent": "stop",
        "SessionEnd": "end",
    }
    flag_script = "flag=gemini.$GEMINI_SESSION_ID.$PPID"
    hooks_each_call = True
    prolongs_by_prompt = True
    wakes_only_by_keys = True
    wake_fix = "run it in tmux, after `bus install --tmux-wake`"

    def size(self, words: str) -> int:
        """It escapes angle brackets before it cuts a tool's output, where the context may be."""
        return super().size(words) + 3 * (words.count("<") + words.count(">"))

    def bus_command(self) -> str:
        return shell_word(os.path.join(config_folder(), "extensions", "bus", "bus"))

    def own_session(self) -> None:
        return None

    def is_confined(self, agent: Agent) -> bool:
        return self.is_sandboxed(agent)

    def is_own_process(self, pid: int, command: list[str]) -> bool:
        script = next((word for word in command[1:] if not word.startswith("-")), "")
        return any(os.path.basename(word).startswith("gemini") for word in (command[0], script))

    def event(self, payload: dict[str, Any], process: Process) -> HookEvent:
        from bus.hosts.gemini import transcript

        event = super().event(payload, process)
        if event.session.pid == 1 and not self.is_own_process(1, processes.command(1) or [""]):
            event.session.pid, event.is_spare = None, True  # The hook has outlived its host.
        arguments, result = payload.get("tool_input") or {}, payload.get("tool_response") or {}
        event.last_words = payload.get("prompt_response")
        # A clear never adds the context, and a resumed conversation does not keep it.
        event.drops_context = event.cause in ("clear", "resume")
        event.tool_output = words_in(result.get("llmContent", ""))[-_KEPT_OUTPUT:]
        if path := arguments.get("file_path"):
            event.path = os.path.join(event.session.cwd or "", path)
        if event.prompt.startswith("/bus "):  # The command, and then the text that it expands to.
            event.prompt = event.prompt.partition("\n")[0]
        if event.kind in ("start", "prompt", "tools", "stop"):
            event.permission_mode = _current_mode(event)
        elif (details := payload.get("details") or {}).get("type") in _DIALOGS:
            tool, names = _DIALOGS[details["type"]]
            shown = {name: details[name] for name in names if details.get(name)}
            event.call = whole_call({"tool_name": tool, "tool_input": shown})
        error = transcript.error_at_end(event.transcript or "") if event.kind == "stop" else None
        if error is not None:
            from bus.hosts import failures

            event.kind, event.last_words = "failure", None
            event.failure = failures.of_error(error) if error else None
        elif event.kind == "tools":
            # Context that is added to a failed call is dropped, so that takes no mail either.
            event.in_subagent = bool(result.get("error")) or transcript.is_subagents_turn(
                event.transcript or "", event.session.session_id
            )
            if payload.get("tool_name") == "activate_skill":
                event.kind, event.skill = "skill", arguments.get("name")
        return event

    def output(self, event: HookEvent, answer: HookReply) -> dict[str, Any]:
        reason = answer.context if event.kind == "stop" else answer.refusal
        output = super().output(event, HookReply(notice=answer.notice) if reason else answer)
        return output | {"decision": "block", "reason": reason} if reason else output

    def noise(self) -> str:
        return shell_noise.of("bash")

    def is_idle(self, agent: Agent) -> bool | None:
        """By the title that it gives its pane, unless its user has turned that off."""
        title = ask_its_pane(agent, "display-message", "#{pane_title}")
        return {"\u25c7": True, "\u2726": False, "\u270b": False}.get(title[:1])

    def is_sandboxed(self, agent: Agent) -> bool:
        from bus.hosts.gemini import rules

        return rules.is_sandboxed(config_folder(), agent.cwd or ".")

    def is_at_empty_prompt(self, screen: list[str], column: int, row: int) -> bool:
        line, *below = screen[row:] or [""]
        # With the nudge typed and taken out again, the placeholder is gone too. But so it is in
        # a draft whose first line is empty, and whose other lines are indented.
        is_draft = any(other.startswith("   ") and other[:_DRAFT_INDENT].strip() for other in below)
        is_bare = line.rstrip() in (" >", " *") and not is_draft
        return column == 3 and (line.startswith(_EMPTY_PROMPTS) or is_bare)


def _current_mode(event: HookEvent) -> str | None:
    """Says whether it asks, or None if that cannot be seen now. Ctrl-Y shows only on its screen."""
    if not (event.kind == "start" or event.session.pane):
        return None
    command = processes.command(event.session.pid)
    if event.kind == "start" or command_line.is_headless(command):  # The screen is not yet its own.
        return MODES["yolo"] if command_line.mode(command) == "yolo" else "default"
    bottom = ask_its_pane(event.session, "capture-pane").rstrip().split("\n")[-_BOTTOM:]
    for line in reversed(bottom):
        if line.startswith((" * ", _EMPTY_PROMPTS[0])):
            return MODES["yolo"] if line.startswith(" * ") else "default"
    return None


def ask_its_pane(agent: Agent | Session, command: str, *arguments: str) -> str:
    if not (agent.tmux and agent.pane):
        return ""
    try:
        return "\n".join(tmux.run(agent.tmux, command, "-p", "-t", agent.pane, *arguments))
    except tmux.TmuxError:
        return ""


HOST = Gemini()
