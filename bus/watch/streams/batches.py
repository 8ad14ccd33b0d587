"""Groups a stream's events into messages, in bounded memory."""

from collections import deque
from collections.abc import Callable

from bus import text
from bus.watch import event_mail

WINDOW = 0.2
"""Seconds after an event during which others join its message."""
FLOOD_WINDOW = 30.0
ROOM = 32_000
FLOOD_ROOM = 6000
"""Characters of events in one message."""

_LONGEST_LINE = 4000
_LAST_LINES = 10


class Batch:
    """The events of one message. When full, it keeps the first and last, and counts the rest."""

    def __init__(self, room: int, redact: Callable[[str], str]) -> None:
        self.events = 0
        self._room, self._redact = room, redact
        self._first: list[str] = []
        self._last: deque[str] = deque(maxlen=_LAST_LINES)

    def add(self, events: list[str]) -> None:
        self.events += len(events)
        rest = iter(events)
        while self._room > 0 and (event := next(rest, None)) is not None:
            self._first.append(line := event_mail.cut(self._redact(event), _LONGEST_LINE))
            self._room -= len(line) + 3
        self._last.extend(rest)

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

    def body(self) -> str:
        gap = f"({text.count(self.left_out, 'event')} left out here)" if self.left_out else ""
        last = (event_mail.cut(self._redact(event)) for event in self._last)
        return "\n".join(
            filter(None, [event_mail.observed(self._first), gap, event_mail.observed(last)])
        )


class Allowance:
    """Limits how fast a stream may send. A stream over the limit sends less, and less often."""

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
