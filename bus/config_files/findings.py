"""One line of `bus doctor`."""

from bus.fast.record import Record


class Finding(Record):
    state: str
    """ok, warn or fail"""
    words: str
    fix: str | None


def ok(words: str) -> Finding:
    return Finding(state="ok", words=words, fix=None)


def warn(words: str, fix: str) -> Finding:
    return Finding(state="warn", words=words, fix=fix)


def fail(words: str, fix: str) -> Finding:
    return Finding(state="fail", words=words, fix=fix)


def of_error(error: Exception) -> Finding:
    """An error gives its cause and then, after a semicolon, its fix."""
    cause, _, fix = str(error).partition("; ")
    return fail(cause, fix or "correct that, and run `bus doctor` again")
