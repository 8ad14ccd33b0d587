"""Notices a child that shows no sign of work, whatever it says it is waiting for."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Literal


class Silence:
    def __init__(self, limit: float, files: Callable[[], list[str]]) -> None:
        """After `limit` seconds the child is to be reminded, and after a third more, stopped.

        `files` returns those that its host writes as it works.
        """
        self.limit, self.grace, self._files = limit, limit / 3, files
        self._signs: object = None
        self._since = time.monotonic()
        self._reminded_at: float | None = None

    def look(self, signs: object, *, is_excused: bool) -> Literal["remind", "end"] | None:
        """`signs` is anything that changes while the child works."""
        now = time.monotonic()
        if is_excused or signs != self._signs:
            self._note_work(now)
        self._signs = signs
        allowed = self.limit if self._reminded_at is None else self.grace
        if now - self._since > allowed:
            self._note_work(now - self._age_of_files())
        if now - self._since <= (self.limit if self._reminded_at is None else self.grace):
            return None
        if self._reminded_at is not None:
            return "end"
        self._reminded_at = self._since = now
        return "remind"

    def _note_work(self, at: float) -> None:
        self._since = max(self._since, at)
        # The turn that a reminder starts is no new beginning, or it would be reminded for ever.
        if self._reminded_at is not None and self._since - self._reminded_at > self.grace:
            self._reminded_at = None

    def _age_of_files(self) -> float:
        ages = [float("inf")]
        for path in self._files():
            with suppress(OSError):
                ages.append(abs(time.time() - os.stat(path).st_mtime))
        return min(ages)
