"""One line of `bus doctor`."""

from dataclasses import dataclass
from typing import Literal

from bus.errors import BusError


@dataclass(frozen=True)
class Finding:
    state: Literal["ok", "warn", "fail"]
    words: str
    fix: str | None = None

    def as_warning(self) -> str:
        return f"Warning: {self.words}; {self.fix}."


def ok(words: str) -> Finding:
    return Finding("ok", words)


def warn(words: str, fix: str) -> Finding:
    return Finding("warn", words, fix)


def fail(words: str, fix: str) -> Finding:
    return Finding("fail", words, fix)


def of_error(error: Exception) -> Finding:
    if isinstance(error, BusError) and error.fix:
        return fail(error.cause, error.fix)
    return fail(str(error), "correct that, and run `bus doctor` again")
