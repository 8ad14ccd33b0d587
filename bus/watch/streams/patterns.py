"""`--match`, with a bound on the time that one event can take."""

import math

import regex

from bus.errors import UsageError

_TIMEOUT = 0.25  # Seconds of CPU.
_MOST_REPEATS = 100_000  # The library writes each counted repeat out in memory.
_UNCHECKED = "(kept unchecked, since --match took too long on it; simplify the pattern)"


def _repeats(expression: str) -> int:
    """Returns an upper bound on the pattern's counted repeats, as if all groups were nested."""
    counts = regex.findall(r"(\)?)\s*\{0*(\d{1,9})", expression)
    of_groups = math.prod(int(count) or 1 for group, count in counts if group)
    return of_groups * (sum(int(count) for group, count in counts if not group) or 1)


class Pattern:
    def __init__(self, expression: str) -> None:
        if _repeats(expression) > _MOST_REPEATS:
            raise UsageError(f"--match counts over {_MOST_REPEATS:,} repeats; use + or * for {{N}}")
        try:
            self._search = regex.compile(expression).search
        except (regex.error, OverflowError, RecursionError, ValueError) as error:
            raise UsageError(f"--match is not a regular expression ({error}); correct it") from None

    def sift(self, event: str) -> str | None:
        """Returns the event if it matches. If matching times out, returns it with a note."""
        try:
            return event if self._search(event, timeout=_TIMEOUT) else None
        except TimeoutError:
            return f"{_UNCHECKED} {event}"
