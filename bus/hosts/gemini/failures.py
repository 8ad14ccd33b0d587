"""Finds the errors that Gemini CLI gives no hook: its retries, and those of a headless run."""

import json
import re
from contextlib import suppress
from pathlib import Path

from bus.hosts.events import Failure
from bus.hosts.failures import of_error
from bus.hosts.meter import ERRORS, NOT_UNDERSTOOD, OUTPUT
from bus.hosts.transcripts import lines_backwards

_RETRY_ON_SCREEN = re.compile(
    r"(\(Attempt \d+/\d+\)|taking a bit longer, we're still on it).*esc to cancel"
    r"|(Usage limit reached for|experiencing high demand)(.*\n){1,12}.*\d\. Stop\b"
)


def of_run(folder: Path) -> Failure | None:
    """A headless run that fails runs no stop hook, and leaves no error in the chat's record."""
    with suppress(*NOT_UNDERSTOOD, StopIteration):
        result = json.loads(next(lines_backwards(str(folder / OUTPUT))))
        if result["type"] == "result" and result["status"] == "error":
            said = (folder / ERRORS).read_text(errors="replace")
            details = said.rpartition("Error when talking to Gemini API")[2]
            return of_error(result["error"]["message"], details)
    return None


def is_run_retrying(folder: Path) -> bool:
    """Whether it has complained of an attempt, and printed no progress since."""
    with suppress(OSError):
        errors = folder / ERRORS
        if errors.stat().st_mtime_ns > (folder / OUTPUT).stat().st_mtime_ns:
            lines = lines_backwards(str(errors))
            newest = next((line for line in lines if line[:1].isalpha()), b"")
            return newest.startswith(b"Attempt ")
    return False


def shows_a_retry(screen: str) -> bool:
    """Also true of the dialog that offers another model, once a limit has been reached."""
    return bool(_RETRY_ON_SCREEN.search(screen))
