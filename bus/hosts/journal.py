"""A short record of a session's requests, for hosts whose plugin reports them as they happen.

It stands in for a transcript: it proves that the model saw mail, and gives `peek` and the meter
their facts. It holds no prompt and no tool's result. Each line is one note, of these types:

    request       about to be made; `marks` are the frames that it holds whole
    answer        the model has answered the last request
    words, spent  more of what the model said or did, or what that cost
    error         a request has failed, and may be tried again
    interrupted   the person has stopped the turn
    denied        `calls` were refused permission

Any of them may have `words`, `calls`, `tokens` and `cost_usd`. A journal that grows large is cut to
its last notes, after one that has the sum of what the others spent.
"""

from __future__ import annotations

import os
import time

from bus import settings, text
from bus.fast import json
from bus.hosts import transcripts
from bus.hosts.calls import call_in_words

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

    from bus.hosts.transcripts import Row
    from bus.kinds import Finding

_KIND = "journals"
_LONGEST_WORDS = 4000
_KEEP = 30 * 86_400  # Seconds since its last line.
_LARGEST = 512 * 1024  # Bytes.
_AFTER_A_CUT = 128 * 1024
_AMOUNTS = ("tokens", "cost_usd")
_REWRITTEN = (*_AMOUNTS, "at", "session_id", "contexts", "marks", "words", "calls")


def path_of(host: str, session_id: str | None) -> str:
    return settings.private_path(_KIND, f"{host} {session_id}")


def add(path: str, note: dict[str, Any]) -> None:
    """Appends a note. A session's first also removes the journals that have long been silent."""
    line = json.dumps(_as_stored(note)).encode() + b"\n"
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    with open(path, "a+b", 0, opener=_privately) as file:
        size = file.tell()
        is_torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"  # As by a full disk.
        file.write(b"\n" + line if is_torn else line)
    if not size:
        prune()
    elif size > _LARGEST:
        _cut(path)


def _privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _as_stored(note: dict[str, Any]) -> dict[str, Any]:
    """Turns `contexts` into marks, and `calls` into one line each. Models make up any arguments."""
    at = note.get("at") or int(time.time() * 1000)
    row: dict[str, Any] = {"timestamp": transcripts.timestamp(at), "type": f"{note['type']}"}
    row |= {name: value for name, value in note.items() if name not in (*row, *_REWRITTEN)}
    row |= {name: note[name] for name in _AMOUNTS if _is_amount(note.get(name))}
    lines = (line for context in note.get("contexts") or () for line in context.split("\n"))
    marks = " ".join(line.replace("/", "") for line in lines if line.startswith("</bus-mail"))
    calls = [
        call_in_words(text.line(f"{tool}"), given if isinstance(given, dict) else {"": given or ""})
        for tool, given in note.get("calls") or ()
    ]
    words = f"{note.get('words') or ''}"[-_LONGEST_WORDS:]
    texts = {"marks": marks, "words": words, "calls": calls}
    return row | {name: value for name, value in texts.items() if value}


def _is_amount(value: object) -> bool:
    return isinstance(value, int | float) and 0 <= value < 1e15


def _cut(path: str) -> None:
    with open(path, "rb") as file:
        content = file.read()
    place = content.rfind(b"\n", 0, -_AFTER_A_CUT) + 1
    sums = spent(_notes_in(content[:place]))
    summary = {"timestamp": transcripts.timestamp(0), "type": "spent", **sums}
    with open(draft := f"{path}.new", "wb", opener=_privately) as file:
        file.write(json.dumps(summary).encode() + b"\n" + content[place:])
    os.replace(draft, path)


def spent(notes: Iterable[dict[str, Any]]) -> dict[str, float]:
    """Returns the sums of `tokens` and of `cost_usd`, each only if some note has it."""
    sums: dict[str, float] = {}
    for note in notes:
        sums |= {name: sums.get(name, 0) + note[name] for name in _AMOUNTS if name in note}
    return sums


def read(path: str) -> list[dict[str, Any]]:
    """Returns all the notes, oldest first."""
    try:
        with open(path, "rb") as file:
            return list(_notes_in(file.read()))
    except OSError:
        return []


def _notes_in(content: bytes) -> Iterator[dict[str, Any]]:
    for line in content.split(b"\n")[:-1]:
        try:
            yield json.loads(line.decode(errors="replace"))
        except ValueError:
            continue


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
    """As `Transcript.check`. Each request says all that it holds, so none adds to another."""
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
