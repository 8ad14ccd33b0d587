"""A short record of a session's requests, for hosts whose plugin reports them as they happen.

It stands in for a transcript: it proves that the model saw mail, and gives `peek` and the meter
their facts. It holds no prompt and no tool's result. Each line is one note, of these types:

    request       about to be made; `marks` are the frames that it holds whole
    answer        the model has answered the last request
    words, spent  more of what the model said or did, or what that cost
    error         a request has failed, and may be tried again
    interrupted   the person has stopped the turn
    denied        `calls` were refused permission

Any of them may have `words`, `calls`, `tokens` and `cost_usd`.
"""

from __future__ import annotations

import os
import time

from bus import settings
from bus.fast import json
from bus.hosts import transcripts
from bus.hosts.base import call_in_words

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from bus.hosts.transcripts import Row
    from bus.kinds import Finding

_KIND = "journals"
_LONGEST_WORDS = 4000
_KEEP = 30 * 86_400  # Seconds since its last line.


def path_of(host: str, session_id: str | None) -> str:
    return settings.private_path(_KIND, f"{host} {session_id}")


def add(path: str, note: dict[str, Any]) -> None:
    """Appends a note. Its `contexts` become marks, and its `calls` one line each."""
    row = {"timestamp": transcripts.timestamp(note.get("at") or int(time.time() * 1000))}
    row |= {k: v for k, v in note.items() if k not in ("at", "session_id", "contexts")}
    if contexts := note.get("contexts"):
        lines = (line for context in contexts for line in context.split("\n"))
        row["marks"] = " ".join(
            line.replace("/", "") for line in lines if line[:10] == "</bus-mail"
        )
    if words := note.get("words"):
        row["words"] = words[-_LONGEST_WORDS:]
    calls = [call_in_words(tool, arguments or {}) for tool, arguments in note.get("calls", ())]
    line = json.dumps(row | ({"calls": calls} if calls else {})).encode() + b"\n"
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "wb", 0) as file:
        file.write(line)


def recent(path: str) -> Iterator[dict[str, Any]]:
    """Yields the last notes, newest first."""
    try:
        yield from transcripts.recent_rows(path, b'"type"')
    except OSError:
        return


def last_type(path: str, since: int) -> str | None:
    """Returns the type of the last note since then that says how a request went."""
    cutoff = transcripts.timestamp(since)
    notes = (note for note in recent(path) if note["timestamp"] >= cutoff)
    return next((n["type"] for n in notes if n["type"] in ("answer", "error", "interrupted")), None)


def check(path: str, mark: str, printed_at: int) -> Finding:
    """As `Host.check_transcript`. Each request says all that it holds, so none adds to another."""
    rows: list[Row] = []
    for row in transcripts.rows_since(path, printed_at, _row) or ():
        rows += [("break", ""), row] if row[0] == "input" else [row]
    return transcripts.check(rows, lambda marks: mark in marks)


def _row(note: dict[str, Any]) -> Row | None:
    kind = {"request": "input", "answer": "speech"}.get(note["type"])
    return (kind, note.get("marks", "")) if kind else None


def prune() -> None:
    """Removes the journals of sessions that have long been silent."""
    folder = settings.private_path(_KIND)
    for entry in os.scandir(folder) if os.path.isdir(folder) else ():
        try:
            if entry.stat().st_mtime < time.time() - _KEEP:
                os.unlink(entry.path)
        except FileNotFoundError:
            continue
