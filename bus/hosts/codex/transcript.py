"""Reads a Codex thread's rollout file for what its hooks do not tell.

The format is internal, so whatever is not understood gives the cautious answer.
"""

from __future__ import annotations

from itertools import islice

from bus.errors import RefusedError
from bus.fast import json
from bus.hosts.base import words_in
from bus.hosts.transcripts import lines_backwards

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bus.agents.model import Agent
    from bus.hosts.transcripts import Row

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


def _newest(folder: str, thread: str, kind: str, among: int | None = None) -> Any:
    """The payload of the newest row of this kind, `among` the last so many."""
    import glob  # It imports `re`, which would slow every hook.

    pattern = f"{glob.escape(folder)}/sessions/*/*/*/rollout-*-{glob.escape(thread)}.jsonl"
    lines = islice(lines_backwards(max(glob.glob(pattern))), among)
    line = next(line for line in lines if f'"type":"{kind}"'.encode() in line)
    return json.loads(line.decode(errors="replace"))["payload"]


def end_of_turn(folder: str, agent: Agent) -> dict[str, Any] | None:
    """Returns the last row of the turn that the agent is recorded to be in, if that is over."""
    try:
        end = _newest(folder, f"{agent.session_id}", "task_complete", _ROWS_AFTER_A_TURN)
        return end if end["turn_id"] == agent.turn else None
    except _NOT_UNDERSTOOD:
        return None


def is_sandboxed(folder: str, thread: str) -> bool:
    try:
        return bool(_newest(folder, thread, "turn_context")["sandbox_policy"]["type"] != NO_SANDBOX)
    except _NOT_UNDERSTOOD:
        return True


def is_reconnecting(output: str) -> bool:
    """Whether that is the last thing that a headless run has printed."""
    try:
        return next(lines_backwards(output)).startswith(b'{"type":"error","message":"Reconnecting')
    except _NOT_UNDERSTOOD:
        return False


def permission(folder: str, thread: str) -> str:
    """The widest of Claude Code's modes that allows no more than the thread's current turn."""
    try:
        turn = _newest(folder, thread, "turn_context")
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
