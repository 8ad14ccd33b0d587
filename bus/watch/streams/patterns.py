"""`--match`, with a bound on the time that one event can take."""

import regex

from bus.errors import UsageError

_PATIENCE = 0.25  # Seconds of CPU.
_UNCHECKED = "(kept unchecked, since --match took too long on it; simplify the pattern)"


class Pattern:
    def __init__(self, expression: str) -> None:
        try:
            self._search = regex.compile(expression).search
        except (regex.error, OverflowError, RecursionError, ValueError) as error:
            raise UsageError(f"--match is not a regular expression ({error}); correct it") from None

    def sift(self, event: str) -> str | None:
        """None if it does not match. One that might is kept, since a miss would be silent."""
        try:
            return event if self._search(event, timeout=_PATIENCE) else None
        except TimeoutError:
            return f"{_UNCHECKED} {event}"
