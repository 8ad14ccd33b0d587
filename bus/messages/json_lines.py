"""Reads JSON values that stand one after another, as in an envelope or a plan."""

import json
import re
from collections.abc import Iterator

from bus.errors import UsageError
from bus.fast.json import without_repeats

_NEXT = re.compile(r"\S")


def values(content: str, where: str) -> Iterator[tuple[int, object]]:
    """Yields each value after the line that it starts on. Errors call a line `where`."""
    # A number stays as it was typed, or the body 1.10 would be sent as 1.1.
    decoder = json.JSONDecoder(parse_float=str, object_pairs_hook=without_repeats)
    line, counted, end = 1, 0, 0
    while start := _NEXT.search(content, end):
        line, counted = line + content.count("\n", counted, start.start()), start.start()
        try:
            value, end = decoder.raw_decode(content, counted)
        except json.JSONDecodeError as error:
            place = f"at line {error.lineno}, column {error.colno}"
            raise UsageError(
                f"{where} {line} is not JSON ({error.msg} {place}); nothing was sent"
            ) from None
        except ValueError as error:
            raise UsageError(f"{where} {line}: {error}; fix it") from None
        except (RecursionError, MemoryError):
            raise UsageError(f"{where} {line} has too deep or long a value; fix it") from None
        yield line, value
