"""When a cron expression is next due. Times are Unix milliseconds."""

from collections.abc import Iterator
from datetime import datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim


def after(expression: str, zone: str, timestamp: int) -> Iterator[int]:
    """Yields the due times. One that daylight saving skips comes late, and a repeated one once."""
    for due in CronSim(expression, datetime.fromtimestamp(timestamp / 1000, ZoneInfo(zone))):
        # In a repeated hour cronsim offers the first pass, which may be over already.
        if (candidate := int(due.timestamp()) * 1000) > timestamp:
            timestamp = candidate
            yield candidate


def shown(timestamp: int, zone: str) -> str:
    return datetime.fromtimestamp(timestamp / 1000, ZoneInfo(zone)).strftime("%a %Y-%m-%d %H:%M %Z")
