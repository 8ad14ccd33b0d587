"""Sorts Codex's errors into those that pass by themselves, and those that do not."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Any

from bus.hosts.events import Failure
from bus.hosts.failures import of_error
from bus.kinds import FailureKind

_OUTAGES = (
    *("server_overloaded", "internal_server_error", "rate_limit_exceeded"),
    "policy_capacity_unavailable",
)
_LOST_CONNECTION = ("stream disconnected", "request timed out", "Connection failed")
_MINUTE = 60_000


def of_turn(end: dict[str, Any]) -> Failure | None:
    """Returns the error in a `task_complete` row, if it has one."""
    if not (error := end.get("error")):
        return None
    words = str(error.get("message"))
    kind = _kind(error.get("codex_error_info"), words)
    resets_at = _reset_time(words, end.get("completed_at")) if kind == "outage" else None
    return Failure(kind=kind, words=words, resets_at=resets_at)


def _kind(cause: object, words: str) -> FailureKind:
    if isinstance(cause, dict):  # A connection failed, with or without an answer.
        details = next(iter(cause.values()), None)
        status = details.get("http_status_code") if isinstance(details, dict) else None
        return of_error(words, status=status).kind if status else "outage"
    if cause == "usage_limit_exceeded":  # An empty account has this name too.
        return "outage" if "try again" in words.lower() else "account"
    if cause == "unauthorized" or str(cause).endswith("_spend_limit_exceeded"):
        return "account"
    if cause in _OUTAGES or words.startswith(_LOST_CONNECTION):
        return "outage"
    return "request" if cause == "context_window_exceeded" else of_error(words).kind


def _reset_time(words: str, said_at: int | None) -> int | None:
    """Codex gives it in local time and without seconds, and names the day unless that is today."""
    if found := re.search(r"again at (?:(\w+ \d+)\w\w, (\d{4}) )?(\d+:\d\d [AP]M)", words):
        day, year, clock = found.groups()
        today = datetime.fromtimestamp(said_at) if said_at else datetime.now()
        date = f"{day} {year}" if day else today.strftime("%b %d %Y")
        with suppress(ValueError):
            moment = datetime.strptime(f"{date} {clock}", "%b %d %Y %I:%M %p")
            return int(moment.timestamp() * 1000) + _MINUTE
    return None
