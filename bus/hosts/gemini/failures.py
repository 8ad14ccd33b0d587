"""Sorts Gemini CLI's errors, which it gives only as text, and finds those of a headless run."""

import json
import re
import time
from contextlib import suppress
from pathlib import Path

from bus.hosts.base import Failure, kind_of_status
from bus.hosts.meter import ERRORS, NOT_UNDERSTOOD, OUTPUT
from bus.hosts.transcripts import lines_backwards
from bus.kinds import FailureKind

_STATUS = re.compile(r'(?:"code\\*": ?|\bstatus:? )([45]\d\d)\b')
_OF_THE_ACCOUNT = re.compile(r"(?i)API.key.(not valid|invalid|expired)|invalid_grant|spend\w* cap")
_OUTAGE = re.compile(
    r"(?i)fetch failed|\bE(CONN\w+|TIMEDOUT|NOTFOUND|AI_AGAIN|PIPE)\b|socket|terminated|timed? ?out"
    r"|quota|capacity|overloaded|high demand|try again later"
)
_WAIT = re.compile(r"(?:reset after|retry in) ((?:[\d.]+[hms])+)\b")
_SECONDS = {"h": 3600, "m": 60, "s": 1}
_RETRY_ON_SCREEN = re.compile(
    r"Trying to reach .* \(Attempt \d+/\d+\).*esc to cancel"
    r"|(Usage limit reached for|experiencing high demand)(.*\n){1,12}.*\d\. Stop\b"
)


def of_error(words: str, details: str = "") -> Failure:
    """`details` is more text about the same error, which may hold its HTTP status."""
    statuses = _STATUS.findall(words) or _STATUS.findall(details)
    kind: FailureKind = "outage" if _OUTAGE.search(words) else "request"
    if _OF_THE_ACCOUNT.search(words):
        kind = "account"
    elif statuses:
        kind = kind_of_status(int(statuses[-1]))
    return Failure(kind=kind, words=words, resets_at=_reset_time(words))


def _reset_time(words: str) -> int | None:
    if wait := _WAIT.search(words):
        with suppress(ValueError):
            parts = re.findall(r"([\d.]+)(\w)", wait[1])
            return int(1000 * (time.time() + sum(float(n) * _SECONDS[unit] for n, unit in parts)))
    return None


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
