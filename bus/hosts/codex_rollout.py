"""Reads a Codex thread's rollout file for what its hooks do not tell.

The format is internal, so whatever is not understood gives the cautious answer.
"""

import glob
from itertools import islice
from typing import Any

from bus.errors import RefusedError
from bus.hosts.transcripts import lines_backwards
from bus.mail.model import Agent
from bus.store import jsontext

_NOT_UNDERSTOOD = (OSError, ValueError, KeyError, TypeError, StopIteration)
_ROWS_AFTER_A_TURN = 10
_EVERYWHERE = {"type": "special", "value": {"kind": "root"}}


def _newest(folder: str, thread: str, kind: str, among: int | None = None) -> Any:
    """The payload of the newest row of this kind, `among` the last so many."""
    pattern = f"{glob.escape(folder)}/sessions/*/*/*/rollout-*-{glob.escape(thread)}.jsonl"
    lines = islice(lines_backwards(max(glob.glob(pattern))), among)
    line = next(line for line in lines if f'"type":"{kind}"'.encode() in line)
    return jsontext.loads(line.decode(errors="replace"))["payload"]


def has_completed(folder: str, agent: Agent) -> bool:
    """Whether the turn that the agent is recorded to be in is over."""
    try:
        end = _newest(folder, f"{agent.session_id}", "task_complete", _ROWS_AFTER_A_TURN)
        return bool(end["turn_id"] == agent.turn)
    except _NOT_UNDERSTOOD:
        return False


def permission(folder: str, thread: str) -> str:
    """The widest of Claude Code's modes that allows no more than the thread's current turn."""
    try:
        turn = _newest(folder, thread, "turn_context")
        asks = turn["approval_policy"]
        if turn["sandbox_policy"]["type"] == "danger-full-access":
            writes_its_project = True
            if asks == "never":
                return "bypassPermissions"
        else:
            entries = turn["permission_profile"]["file_system"]["entries"]
            _insist_on_nothing_hidden(entries)
            project = {"path": {"type": "path", "path": turn["cwd"]}, "access": "write"}
            writes_its_project = project in entries
    except _NOT_UNDERSTOOD:
        return "default"
    # Any other policy asks for more than a child in that mode would.
    if writes_its_project and asks in ("never", "on-request"):
        return "acceptEdits"
    return "plan" if asks == "never" else "default"


def _insist_on_nothing_hidden(entries: list[dict[str, Any]]) -> None:
    is_denied = any(entry["access"] not in ("read", "write") for entry in entries)
    if is_denied or all(entry["path"] != _EVERYWHERE for entry in entries):
        raise RefusedError(
            "a child could read files that your sandbox hides, which is more permission than you "
            "have; ask your user to run the command"
        )
