"""What bus needs to know of a host. Each host overrides what differs for it."""

from __future__ import annotations

import os

from bus import text
from bus.agents.model import Session
from bus.errors import RefusedError
from bus.hosts import MARKERS
from bus.hosts.calls import whole_call
from bus.hosts.command_lines import narrower
from bus.hosts.events import HookEvent
from bus.system import folders, tmux

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping
    from pathlib import Path
    from typing import Any

    from bus.agents.model import Agent
    from bus.hosts.events import Failure, HookReply, Launch, Process, Task
    from bus.hosts.meter import Meter
    from bus.hosts.transcripts import Row
    from bus.kinds import EventKind, Finding
    from bus.launch_records import LaunchRecord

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
    reports_dollars = False
    continues_with_a_prompt = True
    """If not, `launch` leaves the prompt out when it continues a conversation in a terminal."""
    wake_fix = "unless it is a headless run, type /reload-plugins there"
    """What its user can do if nothing listens for a session."""
    arm_command = "/bus"
    """What its user types to let mail wake a session."""
    sandbox_program: str | None = None
    """The first process of its sandbox, if the host's own pid cannot show that there is one."""
    startup_dialogs: Mapping[str, str] = {}
    """From words on the screen to what they mean, and what to do. A low window cuts a dialog's
    title off, so the words of a choice are safer."""

    def size(self, words: str) -> int:
        """In UTF-16 code units."""
        return len(words) if words.isascii() else sum(1 + (sign > "\uffff") for sign in words)

    def launcher(self) -> str | None:
        """The `bus` that `install` leaves if the host adds none to PATH, as a shell word."""
        return None

    def how_to_run(self) -> str | None:
        launcher = self.launcher()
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

    def check_transcript(self, event: HookEvent, mark: str, printed_at: int) -> Finding | None:
        """What the transcript says of the context that was printed with this mark.

        answered: the model has spoken since seeing it. present: it is in the conversation.
        missed: the model has spoken since without it. absent: none of these yet.
        None: the transcript cannot tell.
        """
        return None

    def conversation(self, event: HookEvent, since: int) -> list[Row] | None:
        """The transcript since then, for a host whose tool hook may see more than its model."""
        return None

    def noise(self) -> str:
        """What the shell that runs its hooks prints as it starts."""
        return ""

    def has_compacted(self, event: HookEvent, since: int) -> bool:
        """Whether it has summarized its conversation since then, with no start hook to say so."""
        return False

    def was_rewound(self, event: HookEvent) -> bool:
        """Asked at a turn's end: did its user take the conversation back before that turn?"""
        return False

    def last_words(self, event: HookEvent) -> str | None:
        """What the model last said, for a session that ends in the middle of a turn."""
        return None

    def users_output(self, event: HookEvent, since: int) -> str:
        """What commands that the user ran have put in the conversation since then."""
        return ""

    def recent(self, path: str) -> Iterator[tuple[str, str]]:
        """Yields the model's last words (`speech`) and calls (`call`), newest first."""
        return iter(())

    def last_call(self, event: HookEvent) -> str:
        """Returns the call that a dialog is about, for an event that does not name it."""
        calls = (words for kind, words in self.recent(event.transcript or "") if kind == "call")
        return next(calls, "")

    def takes_prompts(self, pid: int) -> bool:
        """Whether this process of the host, which has no terminal, stays open between turns."""
        return False

    def takes_answers(self, *, is_headless: bool) -> bool:
        """Whether its dialog's hook can wait and then answer, and hides no dialog by waiting."""
        return False

    def is_at_dialog(self, agent: Agent) -> bool | None:
        """Whether its screen shows a dialog, or None if the host does not say."""
        return None

    def has_run(self, event: HookEvent, since: int) -> bool:
        """Whether the call of this dialog has had its result since then."""
        return False

    def never_asks(self, options: list[str], folder: str) -> bool:
        """Whether a child with these options acts without asking."""
        return False

    def recorded_mode(self, record: LaunchRecord) -> str:
        """As `permission_of`, for a session that has exited."""
        return record.permission_mode or "default"

    def resumed_options(
        self, record: LaunchRecord, callers_mode: str | None, limits: list[str], extra: list[str]
    ) -> list[str]:
        """Returns the options that resume a session. `limits` are from the caller's `limits_of`."""
        return [*limits, *self.options(narrower(self.recorded_mode(record), callers_mode), extra)]

    def title_of(self, agent: Agent) -> str | None:
        """The name that its user has given the session, which hooks learn only at a prompt."""
        return None

    def tasks(self, agents: list[Agent]) -> list[Task]:
        """Returns the entries in the host's own task lists of these live agents."""
        return []

    def denials(self, folder: str, *, of_caller: bool) -> list[str]:
        """The user's rules that forbid, or ask about, what a session in that folder would do.

        `of_caller` adds those that the session around this command was started with.
        """
        return []

    def limits_of(self, parent: Agent, child: Host, folder: str) -> list[str]:
        """Options that put a child in that folder under the parent's rules; else a refusal."""
        from bus import settings

        child.require_no_new_code(parent.cwd, folder)
        kept = self.denials(folder, of_caller=False) if child is self else []
        lost = [r for r in self.denials(parent.cwd or folder, of_caller=True) if r not in kept]
        if lost and not settings.load().delegate_past_rules:
            raise RefusedError(
                f"a {child.title} child in {folder} would not be under your rule "
                f"{text.line(lost[0], 120)}, which is more permission than you have; delegate to "
                f"{self.title} in your own folder, or ask your user to run the command"
            )
        return []

    def require_no_new_code(self, parents_folder: str | None, folder: str) -> None:
        """Refuses an agent's child in a folder whose own code this host would run unasked."""

    def is_idle(self, agent: Agent) -> bool | None:
        """Whether the host says that no turn is running, or None. Use `hosts.is_idle`."""
        return None

    def silent_failure(self, agent: Agent) -> Failure | None:
        """Returns the error that has ended the agent's turn, if no hook will report it."""
        return None

    def is_retrying(self, agent: Agent) -> bool:
        """Whether the running turn's request has failed, and the host is trying it again."""
        return False

    def failure_of_run(self, files: Path) -> Failure | None:
        """Returns the error that ended a headless run, if only its output in that folder tells."""
        return None

    def is_run_retrying(self, files: Path) -> bool:
        """As `is_retrying`, if only a headless run's output in that folder tells."""
        return False

    def meter(self, folder: str) -> Meter:
        """Returns what counts a child's spending. It may keep files in the folder."""
        from bus.hosts.meter import Meter

        return Meter()

    def is_sandboxed(self, agent: Agent) -> bool:
        """Whether the calling session's commands may be confined by a sandbox."""
        return True

    def wake_command(self, agent: Agent, words: str) -> list[str] | None:
        """The host's own command for starting a turn."""
        return None

    def is_at_empty_prompt(self, screen: list[str], column: int, row: int) -> bool:
        """Given a pane's lines and cursor: would keys reach an empty prompt, and nothing else?"""
        return False

    def permission_of(self, agent: Agent) -> str:
        """How much the agent may do unasked, as one of Claude Code's permission modes."""
        return agent.permission_mode or "default"

    def launch(self, launch: Launch) -> list[str]:
        """Returns a child's command line. A headless one runs one turn, and exits."""
        raise NotImplementedError

    def can_continue(self, session_id: str) -> bool:
        """Whether it has kept that conversation. One that was never answered may be dropped."""
        return True

    def mode_of(self, options: list[str], folder: str) -> str:
        """Says what a child with these options may do unasked, in the host's own terms."""
        return " ".join(options) or "its default"

    def options(self, parent_mode: str | None, extra: list[str]) -> list[str]:
        """Returns a child's options, which allow no more than its parent's mode.

        A person, and an agent that may do anything, choose them freely."""
        if parent_mode in (None, "bypassPermissions"):
            return extra
        words = [part for word in extra for part in word.split("=", 1)]
        names_a_model = len(words) == 2 and words[0] in ("-m", "--model") and words[1][:1] != "-"
        if extra and not names_a_model:
            raise RefusedError(
                f"{' '.join(extra)} could give the child more permission than you have (mode "
                f"{parent_mode}); pass only --model, or ask your user to run the command"
            )
        return [*self.limits(f"{parent_mode}"), *(["--model", words[1]] if extra else [])]

    def sandbox_options(self, folder: str) -> list[str]:
        """Returns the options under which a child edits and runs anything, in the host's sandbox.

        Refuses if that cannot start here."""
        raise RefusedError(
            f'bus knows no sandbox of {self.title}; leave out mode = "sandbox", and allow what the '
            "jobs need in its own settings"
        )

    def joined(self, granted: list[str], others: list[str]) -> list[str]:
        """Returns both lists of options as one. Where they differ, `others` prevail."""
        return [*granted, *others]

    def limits(self, parent_mode: str) -> list[str]:
        """Returns the options that allow a child no more than that mode does."""
        raise NotImplementedError

    def require_a_start(self, options: list[str], folder: str, *, is_headless: bool) -> None:
        """Refuses a child that could not work in that folder, or in a worktree made from it."""

    def trust_variables(self, original: str, folder: str, files: Path) -> dict[str, str]:
        """Returns what makes the host trust a child's folder, if the user trusts the original.

        It may write in `files`, which ends with the child."""
        return {}

    def blocking_dialog(self, screen: str) -> str | None:
        """The dialog that keeps a new session from starting, if the screen shows one."""
        shown, dialogs = _letters(screen), self.startup_dialogs.items()
        return next((why for words, why in dialogs if _letters(words) in shown), None)


def _letters(words: str) -> str:
    """Drops spaces, line breaks and borders, since a narrow window wraps a dialog's words."""
    return "".join(sign for sign in words if "!" <= sign <= "~")
