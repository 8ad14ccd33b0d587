"""Counts what a child's host has spent, from the files that the host writes."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

OUTPUT = "output.jsonl"
"""The file in a child's private folder that gets a headless host's stdout."""
ERRORS = "errors.txt"
"""The one that gets its stderr, afresh for each turn."""
NOT_UNDERSTOOD = (OSError, ValueError, KeyError, TypeError, AttributeError)
"""What reading a host's file can raise, since its format is internal."""


@dataclass
class Usage:
    """Running totals."""

    tokens: int = 0
    cost_usd: float | None = None
    """Only as the host reports it."""
    resets_at: int | None = None
    """When a usage limit that is now reached will lift."""
    denied: list[str] = field(default_factory=list)
    """The calls for which it was refused permission."""


class Meter:
    lag = 0.0
    """Seconds by which the host's files may trail a hook."""

    def __init__(self) -> None:
        self._offsets: dict[str, int] = {}

    def variables(self) -> dict[str, str]:
        """Returns what the host's environment needs for it to be counted."""
        return {}

    def read(self, session_id: str | None) -> Usage:
        """Returns the totals so far, over every session id that it has been given."""
        return Usage()

    def new_rows(self, path: str, *marks: bytes) -> Iterator[dict[str, Any]]:
        """Yields the JSON lines added to a file since the last call, that hold one of the marks."""
        try:
            with open(path, "rb") as file:
                file.seek(self._offsets.get(path, 0))
                while (line := file.readline()).endswith(b"\n"):
                    self._offsets[path] = file.tell()
                    if any(mark in line for mark in marks) and (row := _parsed(line)):
                        yield row
        except OSError:
            return


def _parsed(line: bytes) -> dict[str, Any] | None:
    try:
        row = json.loads(line)
    except ValueError:
        return None
    return row if isinstance(row, dict) else None
