"""Where hooks and monitors, which must not fail aloud, leave their errors for `bus doctor`."""

import os
import time

from bus import text
from bus.errors import BusError, for_the_log

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_MOST = 64 * 1024
_INDENT = "    "  # Starts each line of a traceback, so that `read` can tell it from an entry.
_MOST_LINES = 40


def _open(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)


def write(database: str, words: str) -> None:
    _append(database, words, [])


def write_error(
    database: str, where: str, error: Exception, redact: "Callable[[str], str]" = str
) -> None:
    """Logs an error, with its traceback unless it is one of bus's own, which explain themselves."""
    trace = [] if isinstance(error, BusError) else _traceback(error)
    _append(database, f"{where}: {redact(for_the_log(error))}", trace)


def _traceback(error: BaseException) -> list[str]:
    """Returns where the error and its causes were raised, innermost last.

    It leaves out their messages, which can hold secrets. It imports nothing and reads no source,
    since the error may come from an upgrade or from a lack of file descriptors.
    """
    lines: list[str] = []
    cause: BaseException | None = error
    while cause and len(lines) < _MOST_LINES:
        own, step = [f"Traceback of {type(cause).__name__}:"], cause.__traceback__
        while step:
            code = step.tb_frame.f_code
            own.append(f'File "{code.co_filename}", line {step.tb_lineno}, in {code.co_name}')
            step = step.tb_next
        lines, cause = own + lines, cause.__cause__ or cause.__context__
    return lines[-_MOST_LINES:]


def _append(database: str, words: str, trace: list[str]) -> None:
    entry = f"{time.strftime('%Y-%m-%d %H:%M:%S')} {text.line(words, 1000)}\n"
    entry += "".join(f"{_INDENT}{text.line(line, 300)}\n" for line in trace)
    path = database + "-errors.log"
    try:
        if os.path.lexists(path) and os.lstat(path).st_size > _MOST:
            os.replace(path, path + ".old")
        with open(path, "a", encoding="utf-8", errors="replace", opener=_open) as log:
            log.write(entry)
    except OSError:
        pass  # The fault being reported is often that this folder cannot be written.


def read(database: str) -> list[str]:
    """Returns the entries, without their tracebacks."""
    try:
        with open(
            database + "-errors.log", encoding="utf-8", errors="replace", opener=_open
        ) as log:
            lines = log.read(2 * _MOST).splitlines()
    except OSError:
        return []
    return [line for line in lines if not line.startswith(_INDENT)]
