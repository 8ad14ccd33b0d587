"""Turns a stream's bytes into lines, and its lines into messages, in bounded memory."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterator

from bus import text

WINDOW = 0.2
"""Seconds after an event during which others join its message."""
FLOOD_WINDOW = 30.0
LONGEST_LINE = 4000
ROOM = 32_000
FLOOD_ROOM = 6000
"""Characters of events in one message."""

_READ = 1 << 16
_LAST_LINES = 10
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")


def lines_of(descriptor: int) -> Iterator[list[str]]:
    """Lines as they come. Of an endless one, the start is yielded and the rest passed over."""
    rest, is_passing_over = b"", False
    while chunk := os.read(descriptor, _READ):
        if is_passing_over:
            _, ending, chunk = chunk.partition(b"\n")
            is_passing_over = not ending
        whole, _, rest = (rest + chunk).rpartition(b"\n")
        if len(rest) > _READ:
            whole, rest, is_passing_over = whole + b"\n" + rest, b"", True
        if whole:
            yield _decoded(whole)
    if rest:
        yield _decoded(rest)


def _decoded(raw: bytes) -> list[str]:
    plain = _COLOUR.sub("", raw.decode("utf-8-sig", errors="replace"))
    return [kept for line in plain.split("\n") if (kept := line.rstrip())]


def cut(line: str, longest: int = LONGEST_LINE) -> str:
    return line if len(line) <= longest else f"{line[:longest]}… (cut)"


class Batch:
    """The events of one message. Past its room it keeps the first and the last, and counts."""

    def __init__(self, room: int, redact: Callable[[str], str]) -> None:
        self.events = 0
        self._room, self._redact = room, redact
        self._first: list[str] = []
        self._last: deque[str] = deque(maxlen=_LAST_LINES)

    def add(self, events: list[str]) -> None:
        self.events += len(events)
        taken = 0
        while taken < len(events) and self._room > 0:
            self._first.append(line := cut(self._redact(events[taken])))
            self._room -= len(line) + 3
            taken += 1
        self._last.extend(cut(self._redact(line), 400) for line in events[taken:][-_LAST_LINES:])

    def absorb(self, later: "Batch") -> None:
        self.add([*later._first, *later._last])
        self.events += later.left_out

    @property
    def left_out(self) -> int:
        return self.events - len(self._first) - len(self._last)

    @property
    def subject(self) -> str:
        counted = text.count(self.events, "event")
        return f"{counted}, {self.left_out:,} left out" if self.left_out else counted

    def body(self, quote: Callable[[list[str]], str]) -> str:
        gap = f"({text.count(self.left_out, 'event')} left out here)" if self.left_out else ""
        return "\n".join(filter(None, [quote(self._first), gap, quote(list(self._last))]))


class Allowance:
    """How much a stream may still mail at once. Past it, the stream is a flood."""

    MOST = 256_000
    _REGAINED = FLOOD_ROOM / FLOOD_WINDOW  # Characters a second.
    _LEAST_COST = 1000

    def __init__(self, now: float) -> None:
        self._full_at = now

    def spend(self, characters: int, now: float) -> None:
        cost = max(characters, self._LEAST_COST) / self._REGAINED
        emptiest = now + (self.MOST + FLOOD_ROOM) / self._REGAINED
        self._full_at = min(max(self._full_at, now) + cost, emptiest)

    def is_spent(self, now: float) -> bool:
        return (self._full_at - now) * self._REGAINED > self.MOST
