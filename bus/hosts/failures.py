"""Sorts an API error that a host gives as text.

Only an error that is known to come from what a job sends counts against that job. One that fits
no pattern is `unknown`, so a pattern that is missing here fails no job.
"""

import re
import time
from contextlib import suppress

from bus.hosts.events import Failure
from bus.kinds import FailureKind

_STATUS = re.compile(r'(?:^|"code\\*": ?|\bstatus:? |\bError: )([45]\d\d)\b')
_OF_THE_ACCOUNT = re.compile(
    r"(?i)API.key.(not valid|invalid|expired)|invalid_grant|spend\w*.(cap|limit)|credit balance"
    r"|no API key|authentication (required|failed)|insufficient_quota|no model selected"
    r"|(invalid|incorrect) (x-)?API.key|extra usage|API usage limits|billing|payment required"
    r"|(organization|account)\b.{0,20}\b(disabled|suspended|deactivated)|disabled organization"
    r"|(token|session|login|credentials?)\b.{0,40}\bexpired|expired.?(token|credentials)"
    r"|could not load.{0,20}credentials|\b(sso|auth) login\b|reauthenticat"
)
_OF_THE_REQUEST = re.compile(
    r"(?i)too (long|large)|context.(length|window|overflow)|maximum (context|prompt)"
    r"|exceeds the (maximum|limit)|output token maximum|\b(image|PDF)\b"
    r"|(usage|content).polic|content.filter|model refused|tool.(use|result)\b"
)
_OUTAGE = re.compile(
    r"(?i)fetch failed|\bE(CONN\w+|TIMEDOUT|NOTFOUND|AI_AGAIN|PIPE)\b|socket|terminated|timed? ?out"
    r"|(server|internal|network).error|upstream|other side closed|provider returned|api_error"
    r"|(unable to|cannot) connect|connection (error|refused|lost|closed|reset)|unavailable"
    r"|stream (ended|disconnected|was interrupted)"
)
_OF_A_LIMIT = re.compile(
    r"(?i)quota|capacity|overloaded|high demand|try again later|rate.limit|too many requests"
    r"|(usage|monthly|weekly|daily|plan) ?limit|throttl"
)
_WAIT = re.compile(r"(?i)(?:reset after|(?:retry|try again) in) ~?((?:[\d.]{1,20} ?[a-z]+ ?)+)")
_AMOUNT = re.compile(r"([\d.]+) ?(?!ms|month)([hms])")
_SECONDS = {"h": 3600, "m": 60, "s": 1}


def of_error(words: str, details: str = "", *, status: int | None = None) -> Failure:
    """`details` is more text about the same error, which may hold its HTTP status."""
    statuses = [status] if status and status >= 400 else _STATUS.findall(words)
    statuses = statuses or _STATUS.findall(details)
    kind = _kind(words, int(statuses[-1]) if statuses else None)
    return Failure(kind=kind, words=words, resets_at=_reset_time(words))


def _kind(words: str, status: int | None) -> FailureKind:
    # A passing limit's words may point to a billing page, so its time to wait decides.
    if (_OF_THE_ACCOUNT.search(words) and not _reset_time(words)) or status in (401, 402, 403):
        return "account"
    if status in (408, 429) or (status or 0) >= 500 or _OF_A_LIMIT.search(words):
        return "outage"
    if status == 413 or _OF_THE_REQUEST.search(words):
        return "request"
    return "outage" if status is None and _OUTAGE.search(words) else "unknown"


def _reset_time(words: str) -> int | None:
    if wait := _WAIT.search(words):
        with suppress(ValueError):
            seconds = sum(float(n) * _SECONDS[unit] for n, unit in _AMOUNT.findall(wait[1]))
            return int(1000 * (time.time() + seconds)) if seconds else None
    return None
