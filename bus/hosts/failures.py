"""Sorts an API error that a host gives as text."""

import re
import time
from contextlib import suppress

from bus.hosts.events import Failure, kind_of_status
from bus.kinds import FailureKind

_STATUS = re.compile(r'(?:^|"code\\*": ?|\bstatus:? |\bError: )([45]\d\d)\b')
_OF_THE_ACCOUNT = re.compile(
    r"(?i)API.key.(not valid|invalid|expired)|invalid_grant|spend\w* cap|credit balance"
    r"|no API key|authentication (required|failed)|insufficient_quota|no model selected"
    r"|(invalid|incorrect) (x-)?API.key"
)
_OUTAGE = re.compile(
    r"(?i)fetch failed|\bE(CONN\w+|TIMEDOUT|NOTFOUND|AI_AGAIN|PIPE)\b|socket|terminated|timed? ?out"
    r"|quota|capacity|overloaded|high demand|try again later|rate.limit|connection error"
    r"|(unable to|cannot) connect|(usage|monthly) ?limit|too many requests|throttl|unavailable"
    r"|(server|internal|network|api).error|upstream|other side closed|provider returned"
    r"|connection (refused|lost|closed|reset)|stream (ended|disconnected|was interrupted)"
)
_WAIT = re.compile(r"(?i)(?:reset after|(?:retry|try again) in) ~?((?:[\d.]{1,20} ?[a-z]+ ?)+)")
_AMOUNT = re.compile(r"([\d.]+) ?(?!ms|month)([hms])")
_SECONDS = {"h": 3600, "m": 60, "s": 1}


def of_error(words: str, details: str = "", *, status: int | None = None) -> Failure:
    """`details` is more text about the same error, which may hold its HTTP status."""
    statuses = [status] if status and status >= 400 else _STATUS.findall(words)
    statuses = statuses or _STATUS.findall(details)
    kind: FailureKind = "outage" if _OUTAGE.search(words) else "request"
    if _OF_THE_ACCOUNT.search(words):
        kind = "account"
    elif statuses:
        kind = kind_of_status(int(statuses[-1]))
    return Failure(kind=kind, words=words, resets_at=_reset_time(words))


def _reset_time(words: str) -> int | None:
    if wait := _WAIT.search(words):
        with suppress(ValueError):
            seconds = sum(float(n) * _SECONDS[unit] for n, unit in _AMOUNT.findall(wait[1]))
            return int(1000 * (time.time() + seconds)) if seconds else None
    return None
