"""When a cron expression is next due. Times are Unix milliseconds."""

from collections.abc import Iterator
from datetime import datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim


def after(expression: str, zone: str, moment: int) -> Iterator[int]:
    """A fixed time that the clocks skip comes right after the gap; one they repeat comes once."""
    for due in CronSim(expression, datetime.fromtimestamp(moment / 1000, ZoneInfo(zone))):
        # In a repeated hour cronsim offers the first pass, which may be over already.
        if (candidate := int(due.timestamp()) * 1000) > moment:
            moment = candidate
            yield candidate


def shown(moment: int, zone: str) -> str:
    return datetime.fromtimestamp(moment / 1000, ZoneInfo(zone)).strftime("%a %Y-%m-%d %H:%M %Z")
