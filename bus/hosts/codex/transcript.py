"""Reads a Codex thread's rollout file for what its hooks do not tell.

The format is internal, so whatever is not understood gives the cautious answer.
"""

from __future__ import annotations

from itertools import islice

from bus.errors import RefusedError
from bus.fast import json
from bus.hosts import transcripts
from bus.hosts.calls import call_in_words, words_in
from bus.hosts.codex import config_folder
from bus.hosts.events import Failure, HookEvent
from bus.hosts.transcripts import Transcript, lines_backwards, recent_rows

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from bus.agents.model import Agent
    from bus.hosts.transcripts import Row
    from bus.kinds import Finding

NO_SANDBOX = "danger-full-access"
_NOT_UNDERSTOOD = (OSError, ValueError, KeyError, TypeError, StopIteration)
_ROWS_AFTER_A_TURN = 10
_EVERYWHERE = {"type": "special", "value": {"kind": "root"}}
_BREAKS = ("task_complete", "turn_aborted", "thread_rolled_back", "compacted")
_ROLES = {"user": "input", "developer": "context", "assistant": "speech"}


def row(fields: dict[str, Any]) -> Row | None:
    """Only a `response_item` is sent to the model. Other rows hold tools' output uncut."""
    item = fields["payload"]
    if fields["type"] != "response_item":
        return ("break", "") if item.get("type", fields["type"]) in _BREAKS else None
    if item["type"] == "message":
        return _ROLES[item["role"]], words_in(item["content"])
    if item["type"].endswith("_output"):
        return "input", words_in(item.get("output"))
    return ("speech", "") if item["type"].endswith("_call") else None


def recent(path: str) -> Iterator[tuple[str, str]]:
    """As `Transcript.recent`."""
    try:
        for fields in recent_rows(path, b'"role":"assistant"', b'_call"'):
            item = fields["payload"]
            if fields["type"] != "response_item":
                continue
            if item.get("role") == "assistant":
                yield "speech", "\n".join(part.get("text", "") for part in item["content"])
            elif item["type"].endswith("_call"):
                yield "call", call_in_words(item.get("name", item["type"]), _arguments(item))
    except (*_NOT_UNDERSTOOD, AttributeError):
        return


def _arguments(call: dict[str, Any]) -> dict[str, Any]:
    """Some tools take free text, and a model may write JSON that is not valid."""
    given = call.get("arguments") or call.get("input") or call.get("action") or ""
    try:
        return dict(json.loads(given) if isinstance(given, str) else given)
    except (ValueError, TypeError):
        return {"input": given}


def find(folder: str, thread: str) -> str:
    """Returns the path of a thread's rollout, or "" if it has none."""
    import glob  # It imports `re`, which would slow every hook.

    pattern = f"{glob.escape(folder)}/sessions/*/*/*/rollout-*-{glob.escape(thread)}.jsonl"
    return max(glob.glob(pattern), default="")


def _newest(path: str, kind: str, among: int | None = None) -> Any:
    """The payload of the newest row of this kind, `among` the last so many."""
    lines = islice(lines_backwards(path), among)
    line = next(line for line in lines if f'"type":"{kind}"'.encode() in line)
    return json.loads(line.decode(errors="replace"))["payload"]


def end_of_turn(folder: str, agent: Agent) -> dict[str, Any] | None:
    """Returns the last row of the turn that the agent is recorded to be in, if that is over."""
    try:
        end = _newest(find(folder, f"{agent.session_id}"), "task_complete", _ROWS_AFTER_A_TURN)
        return end if end["turn_id"] == agent.turn else None
    except _NOT_UNDERSTOOD:
        return None


def is_sandboxed(path: str) -> bool:
    try:
        return bool(_newest(path, "turn_context")["sandbox_policy"]["type"] != NO_SANDBOX)
    except _NOT_UNDERSTOOD:
        return True


def asks_a_person(path: str) -> bool:
    """Whether its requests for permission go to its user, and not to a model that reviews them."""
    try:
        return bool(_newest(path, "turn_context")["approvals_reviewer"] == "user")
    except _NOT_UNDERSTOOD:
        return True


def is_reconnecting(output: str) -> bool:
    """Whether that is the last thing that a headless run has printed."""
    try:
        return next(lines_backwards(output)).startswith(b'{"type":"error","message":"Reconnecting')
    except _NOT_UNDERSTOOD:
        return False


def permission(path: str) -> str:
    """The widest of Claude Code's modes that allows no more than the thread's current turn."""
    try:
        turn = _newest(path, "turn_context")
        asks = turn["approval_policy"]
        if turn["sandbox_policy"]["type"] == NO_SANDBOX:
            writes_its_project = True
            if asks == "never":
                return "bypassPermissions"
        else:
            entries = turn["permission_profile"]["file_system"]["entries"]
            _require_nothing_hidden(entries)
            project = {"path": {"type": "path", "path": turn["cwd"]}, "access": "write"}
            writes_its_project = project in entries
    except _NOT_UNDERSTOOD:
        return "default"
    # Any other policy asks for more than a child in that mode would.
    if writes_its_project and asks in ("never", "on-request"):
        return "acceptEdits"
    return "plan" if asks == "never" else "default"


def _require_nothing_hidden(entries: list[dict[str, Any]]) -> None:
    is_denied = any(entry["access"] not in ("read", "write") for entry in entries)
    if is_denied or all(entry["path"] != _EVERYWHERE for entry in entries):
        raise RefusedError(
            "a child could read files that your sandbox hides, which is more permission than you "
            "have; ask your user to run the command"
        )


class CodexTranscript(Transcript):
    def conversation(self, event: HookEvent, since: int) -> list[Row] | None:
        return transcripts.rows_since(event.transcript, since, row)

    def check(self, event: HookEvent, mark: str, printed_at: int) -> Finding | None:
        def is_whole(words: str) -> bool:
            _, *after = words.split(mark.strip("<>"))
            return len(after) > 1 and "Full hook output saved to" not in after[-1]

        rows = self.conversation(event, printed_at)
        return None if rows is None else transcripts.check(rows, is_whole)

    def recent(self, path: str) -> Iterator[tuple[str, str]]:
        return recent(path)

    def silent_failure(self, agent: Agent) -> Failure | None:
        from bus.hosts.codex import failures

        return failures.of_turn(end_of_turn(config_folder(), agent) or {})
