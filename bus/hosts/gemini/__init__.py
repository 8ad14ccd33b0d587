"""Gemini CLI. docs/hosts.md has the version that these facts were checked against."""

from __future__ import annotations

import os

from bus.errors import RefusedError
from bus.hosts import shell_noise, transcripts
from bus.hosts.base import Host
from bus.hosts.calls import whole_call, words_in
from bus.hosts.command_lines import narrower, shell_word
from bus.hosts.events import Failure, HookEvent, HookReply
from bus.hosts.gemini import options as command_line
from bus.hosts.gemini import transcript
from bus.system import processes, tmux

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from pathlib import Path
    from typing import Any

    from bus.agents.model import Agent, Session
    from bus.hosts.events import Launch, Process
    from bus.hosts.meter import Meter
    from bus.hosts.transcripts import Row
    from bus.kinds import Finding
    from bus.launch_records import LaunchRecord

_KEPT_OUTPUT = 32_000  # Hooks see a tool's output whole; of a long one, the model sees the end.
_EMPTY_PROMPTS = (" >   Type your message", " *   Type your message")  # The star is for YOLO.
_DRAFT_INDENT = 40  # Text that starts further right is the footer's.
_BOTTOM = 8  # Lines of the screen, which hold the prompt and the footer.
_MODES = {"plan": "plan", "auto_edit": "acceptEdits", "yolo": "bypassPermissions"}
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
    continues_with_a_prompt = False  # It would submit that before it has loaded the history.
    wake_fix = "run it in tmux, after `bus install --tmux-wake`"
    startup_dialogs = {  # noqa: RUF012
        "Do you trust the files": "Gemini asks whether to trust its folder; start it there once",
        "Trust parent folder": "Gemini asks whether to trust its folder; start it there once",
        "How would you like to authenticate": "Gemini asks you to sign in; start it once and do so",
        "Enter Gemini API Key": "Gemini asks for a key; set GEMINI_API_KEY, or start it once",
        "Do you want to connect": "Gemini asks about your editor; start it once and answer",
        "New Agents Discovered": "Gemini asks about the project's agents; add --headless",
    }

    def size(self, words: str) -> int:
        """It escapes angle brackets before it cuts a tool's output, where the context may be."""
        return super().size(words) + 3 * (words.count("<") + words.count(">"))

    def launcher(self) -> str:
        return shell_word(os.path.join(config_folder(), "extensions", "bus", "bus"))

    def own_session(self) -> None:
        return None

    def is_confined(self, agent: Agent) -> bool:
        return self.is_sandboxed(agent)

    def is_own_process(self, pid: int, command: list[str]) -> bool:
        script = next((word for word in command[1:] if not word.startswith("-")), "")
        return any(os.path.basename(word).startswith("gemini") for word in (command[0], script))

    def event(self, payload: dict[str, Any], process: Process) -> HookEvent:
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

    def conversation(self, event: HookEvent, since: int) -> list[Row] | None:
        return transcripts.rows_since(event.transcript, since, transcript.row)

    def check_transcript(self, event: HookEvent, mark: str, printed_at: int) -> Finding | None:
        def is_whole(words: str) -> bool:
            """A cut leaves an empty line, and a frame has none."""
            _, *after = words.split(mark.strip("<>"))
            return len(after) > 1 and "\n\n" not in after[0]

        if (rows := self.conversation(event, printed_at)) is None:
            return None
        is_over = event.kind not in ("tools", "stop")  # A cancelled prompt stays in the record.
        return transcripts.check(rows + [("break", "")] * is_over, is_whole)

    def has_compacted(self, event: HookEvent, since: int) -> bool:
        # Its PreCompress hook is no help: that runs before every request, needed or not.
        return transcript.has_summary(event.transcript or "", since)

    def recent(self, path: str) -> Iterator[tuple[str, str]]:
        return transcript.recent(path)

    def never_asks(self, options: list[str], folder: str) -> bool:
        return self.mode_of(options, folder) == "yolo"

    def recorded_mode(self, record: LaunchRecord) -> str:
        """The mode that it started in, unless it was then seen to have left YOLO."""
        mode = _MODES.get(self.mode_of(record.command, record.cwd or "."), "default")
        has_left = mode == "bypassPermissions" and record.permission_mode != mode
        return "default" if has_left else mode

    def resumed_options(
        self, record: LaunchRecord, callers_mode: str | None, limits: list[str], extra: list[str]
    ) -> list[str]:
        mode = narrower(self.recorded_mode(record), callers_mode)
        is_free = callers_mode in (None, "bypassPermissions")
        kept = command_line.kept(record.command, extra, with_grants=is_free)
        if callers_mode and mode != "bypassPermissions":
            return [*limits, *kept, *self.options(mode, extra)]
        old = ["--approval-mode", "yolo"] if mode == "bypassPermissions" else self.limits(mode)
        return [*limits, *kept, *([] if command_line.mode(extra) else old), *extra]

    def is_idle(self, agent: Agent) -> bool | None:
        """By the title that it gives its pane, unless its user has turned that off."""
        title = _ask_its_pane(agent, "display-message", "#{pane_title}")
        return {"\u25c7": True, "\u2726": False, "\u270b": False}.get(title[:1])

    def is_retrying(self, agent: Agent) -> bool:
        from bus.hosts.gemini import failures

        return failures.shows_a_retry(_ask_its_pane(agent, "capture-pane"))

    def failure_of_run(self, files: Path) -> Failure | None:
        from bus.hosts.gemini import failures

        return failures.of_run(files)

    def is_run_retrying(self, files: Path) -> bool:
        from bus.hosts.gemini import failures

        return failures.is_run_retrying(files)

    def meter(self, folder: str) -> Meter:
        from bus.hosts.gemini.meter import GeminiMeter

        return GeminiMeter(config_folder(), folder)

    def is_sandboxed(self, agent: Agent) -> bool:
        from bus.hosts.gemini import permissions

        return permissions.is_sandboxed(config_folder(), agent.cwd or ".")

    def is_at_empty_prompt(self, screen: list[str], column: int, row: int) -> bool:
        line, *below = screen[row:] or [""]
        # With the nudge typed and taken out again, the placeholder is gone too. But so it is in
        # a draft whose first line is empty, and whose other lines are indented.
        is_draft = any(other.startswith("   ") and other[:_DRAFT_INDENT].strip() for other in below)
        is_bare = line.rstrip() in (" >", " *") and not is_draft
        return column == 3 and (line.startswith(_EMPTY_PROMPTS) or is_bare)

    def permission_of(self, agent: Agent) -> str:
        return "default"  # Its recorded mode may be out of date, since no hook reports a change.

    def denials(self, folder: str, *, of_caller: bool) -> list[str]:
        from bus.hosts.gemini import permissions

        in_files = permissions.denials(config_folder(), folder)
        return in_files + (permissions.policy_options(self) if of_caller else [])

    def limits(self, parent_mode: str) -> list[str]:
        modes = {"plan": "plan", "dontAsk": "plan", "acceptEdits": "auto_edit", "auto": "auto_edit"}
        return ["--approval-mode", modes.get(parent_mode, "default")]

    def mode_of(self, options: list[str], folder: str) -> str:
        from bus.hosts.gemini import permissions

        return permissions.mode_of(config_folder(), options, folder)

    def require_a_start(self, options: list[str], folder: str, *, is_headless: bool) -> None:
        from bus.hosts.gemini import folder_trust

        if not folder_trust.is_trusted(config_folder(), folder):
            raise RefusedError(*folder_trust.complaint(folder))

    def trust_variables(self, original: str, folder: str, files: Path) -> dict[str, str]:
        from bus.hosts.gemini import folder_trust

        return folder_trust.variables(config_folder(), original, folder, files)

    def can_continue(self, session_id: str) -> bool:
        records = transcript.records_of(config_folder(), session_id)
        return any(map(transcript.has_an_answer, records))

    def launch(self, launch: Launch) -> list[str]:
        words = [f"--resume={launch.session_id}"] if launch.session_id else []
        if launch.is_headless:
            words += ["--output-format=stream-json", f"--prompt={launch.prompt}"]
        elif not launch.session_id:
            words += [f"--prompt-interactive={launch.prompt}"]
        return ["gemini", *launch.options, *words]


def _current_mode(event: HookEvent) -> str | None:
    """Says whether it asks, or None if that cannot be seen now. Ctrl-Y shows only on its screen."""
    if not (event.kind == "start" or event.session.pane):
        return None
    command = processes.command(event.session.pid)
    if event.kind == "start" or command_line.is_headless(command):  # The screen is not yet its own.
        return _MODES["yolo"] if command_line.mode(command) == "yolo" else "default"
    bottom = _ask_its_pane(event.session, "capture-pane").rstrip().split("\n")[-_BOTTOM:]
    for line in reversed(bottom):
        if line.startswith((" * ", _EMPTY_PROMPTS[0])):
            return _MODES["yolo"] if line.startswith(" * ") else "default"
    return None


def _ask_its_pane(agent: Agent | Session, command: str, *arguments: str) -> str:
    if not (agent.tmux and agent.pane):
        return ""
    try:
        return "\n".join(tmux.run(agent.tmux, command, "-p", "-t", agent.pane, *arguments))
    except tmux.TmuxError:
        return ""


HOST = Gemini()
