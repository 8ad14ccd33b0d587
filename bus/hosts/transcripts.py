"""Reads a host's transcript, a file of JSON lines that only grows, from its end."""

from __future__ import annotations

import os
import time

from bus.fast import json
from bus.hosts.events import HookEvent

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    from bus.agents.model import Agent
    from bus.hosts.base import Host
    from bus.hosts.events import Failure
    from bus.kinds import Finding

    Row = tuple[str, str]
    """A kind and its text. `input` is a prompt or a tool's result, which a request follows.
    `context` is what a hook added. `speech` is the model's. At a `break`, what the model has not
    answered yet may have been dropped."""

_BLOCK = 128 * 1024
_RECENT_ROWS = 400
_ROW_HEAD = 600  # Bytes in which a row says what it is.


def lines_backwards(path: str) -> Iterator[bytes]:
    """Whole lines only: the host may be part way through writing the last."""
    with open(path, "rb", buffering=0) as file:
        end, size, rest, is_last = file.seek(0, os.SEEK_END), _BLOCK, b"", True
        while end:
            start = max(0, end - size)
            rest, *lines = (os.pread(file.fileno(), end - start, start) + rest).split(b"\n")
            if lines and is_last:
                lines, is_last = lines[:-1], False
            yield from reversed(lines)
            end, size = start, size * 2
        if not is_last:
            yield rest


def recent_rows(path: str, *marks: bytes) -> Iterator[Any]:
    """Yields the rows near the end of the file that have a mark near their start, newest first."""
    for _, line in zip(range(_RECENT_ROWS), lines_backwards(path), strict=False):
        if any(mark in line[:_ROW_HEAD] for mark in marks):
            try:
                yield json.loads(line.decode(errors="replace"))
            except ValueError:  # A host that was killed may have left half a row.
                continue


def timestamp(ms: int) -> str:
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(ms // 1000))}.{ms % 1000:03}Z"


def rows_since(
    path: str | None, since: int, read: Callable[[dict[str, Any]], Row | None]
) -> list[Row] | None:
    """What `read` makes of the rows since then, oldest first. None if it understands no row."""
    cutoff, is_understood = timestamp(since), False
    rows: list[Row] = []
    try:
        for line in lines_backwards(path or ""):
            try:
                fields = json.loads(line.decode(errors="replace"))
                row, is_recent = read(fields), fields.get("timestamp", cutoff) >= cutoff
            except (ValueError, KeyError, TypeError, AttributeError):
                continue  # One odd row must not hide what the others show.
            if row:
                is_understood = True
                if is_recent:
                    rows.append(row)
                elif row[0] == "input":  # Other rows may be written again, with their old time.
                    break
    except OSError:
        return None
    return rows[::-1] if is_understood else None


def check(rows: list[Row], holds_the_mail: Callable[[str], bool]) -> Finding:
    """As `Transcript.check`, given the rows since the mail was printed."""
    has_mail = was_asked = False
    for kind, words in rows:
        if kind == "break":
            has_mail = was_asked = False
        elif kind != "speech":
            has_mail, was_asked = has_mail or holds_the_mail(words), was_asked or kind == "input"
        elif was_asked:  # Until then, it is still giving its answer to an earlier request.
            return "answered" if has_mail else "missed"
    return "present" if has_mail else "absent"


class Transcript:
    """What a host's record of a conversation tells. One that keeps none tells nothing."""

    def __init__(self, host: Host) -> None:
        self.host = host

    def check(self, event: HookEvent, mark: str, printed_at: int) -> Finding | None:
        """What the transcript says of the context that was printed with this mark.

        answered: the model has spoken since seeing it. present: it is in the conversation.
        missed: the model has spoken since without it. absent: none of these yet.
        None: the transcript cannot tell.
        """
        return None

    def conversation(self, event: HookEvent, since: int) -> list[Row] | None:
        """The transcript since then, for a host whose tool hook may see more than its model."""
        return None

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

    def has_run(self, event: HookEvent, since: int) -> bool:
        """Whether the call of this dialog has had its result since then."""
        return False

    def silent_failure(self, agent: Agent) -> Failure | None:
        """Returns the error that has ended the agent's turn, if no hook will report it."""
        return None

    def is_retrying(self, agent: Agent) -> bool:
        """Whether the running turn's request has failed, and the host is trying it again."""
        return False
