"""Reads Gemini CLI's record of a chat for what its hooks do not tell.

The format is internal, so whatever is not understood gives the usual case.
"""

from __future__ import annotations

import os

from bus.fast import json
from bus.hosts import transcripts
from bus.hosts.calls import call_in_words, words_in
from bus.hosts.events import HookEvent
from bus.hosts.gemini import ask_its_pane
from bus.hosts.transcripts import Transcript, lines_backwards, recent_rows, timestamp

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from bus.agents.model import Agent
    from bus.hosts.transcripts import Row
    from bus.kinds import Finding

_AFTER_A_SUMMARY = b'"Got it. Thanks for the additional context!"'


def row(fields: dict[str, Any]) -> Row | None:
    """A tool's result is in a `user` row as the model gets it, after any cut."""
    if "$rewindTo" in fields or fields.get("type") == "error":
        return "break", ""
    kind = {"user": "input", "gemini": "speech"}.get(fields.get("type", ""))
    return (kind, words_in(fields["content"])) if kind else None


def recent(path: str) -> Iterator[tuple[str, str]]:
    """As `Transcript.recent`. A reply is written again whenever one of its calls changes."""
    seen = set()
    try:
        for fields in recent_rows(path, b'"type":"gemini"'):
            if fields.get("type") != "gemini" or fields["id"] in seen:
                continue
            seen.add(fields["id"])
            for call in reversed(fields.get("toolCalls", ())):
                yield "call", call_in_words(call["name"], call["args"])
            content = fields["content"]
            parts = [{"text": content}] if isinstance(content, str) else content
            if words := "".join(part.get("text", "") for part in parts if not part.get("thought")):
                yield "speech", words
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return


def error_at_end(path: str) -> str | None:
    """Returns the error that ended the turn, or "" if it ended unanswered without one.

    Its stop hook runs then too, when the prompt's context has been dropped.
    """
    try:
        for line in lines_backwards(path):
            fields = json.loads(line.decode(errors="replace"))
            if (kind := fields.get("type")) in ("error", "user", "gemini"):
                return {"error": words_in(fields.get("content")), "user": ""}.get(kind)
    except (OSError, ValueError, AttributeError):
        pass
    return None


def records_of(config: str, session_id: str) -> list[str]:
    """Returns a session's own records. It may begin another when it is resumed."""
    import glob  # It imports `re`, which would slow every hook.

    name = f"session-*-{glob.escape(session_id[:8])}.jsonl"
    return glob.glob(f"{glob.escape(config)}/tmp/*/chats/{name}")


def has_an_answer(path: str) -> bool:
    try:
        return any(b'"type":"gemini"' in line for line in lines_backwards(path))
    except OSError:
        return False


def has_summary(path: str, since: int) -> bool:
    """Whether the conversation has been compressed since then."""
    cutoff = timestamp(since).encode()
    try:
        for line in lines_backwards(path):
            stamp = line[:100].partition(b'"timestamp":"')[2][: len(cutoff)]
            if stamp and stamp <= cutoff:
                break
            if stamp and _AFTER_A_SUMMARY in line[:200]:
                return True
    except OSError:
        pass
    return False


def is_subagents_turn(path: str, session_id: str) -> bool:
    """A subagent's tool hooks look like its parent's, but its record is the one that is growing."""
    try:
        main = os.stat(path).st_mtime_ns
        with os.scandir(os.path.join(os.path.dirname(path), session_id)) as subagents:
            return any(record.stat().st_mtime_ns >= main for record in subagents)
    except OSError:
        return False


class GeminiTranscript(Transcript):
    def conversation(self, event: HookEvent, since: int) -> list[Row] | None:
        return transcripts.rows_since(event.transcript, since, row)

    def check(self, event: HookEvent, mark: str, printed_at: int) -> Finding | None:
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
        return has_summary(event.transcript or "", since)

    def recent(self, path: str) -> Iterator[tuple[str, str]]:
        return recent(path)

    def is_retrying(self, agent: Agent) -> bool:
        from bus.hosts.gemini import failures

        return failures.shows_a_retry(ask_its_pane(agent, "capture-pane"))
