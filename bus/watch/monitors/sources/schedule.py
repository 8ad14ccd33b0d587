"""`schedule`: a cron expression. Its one item is the time when it last fired."""

from itertools import islice, takewhile

from bus.system import clock
from bus.watch.monitors import cron, schema
from bus.watch.monitors.sources.base import Found, Item, Known, Source

KEY = "schedule"
_COUNTED = 1000
_DAY = 86_400_000


class Schedule(Source):
    def __init__(self, watch: schema.Schedule) -> None:
        super().__init__(0)
        self._cron, self._zone = watch.cron, watch.timezone
        self._served = self._due = 0

    def wait(self) -> float:
        now = clock.now()
        return 0 if self._served > now + _DAY else (self._due - now) / 1000

    def look(self, known: Known) -> Found:
        now = clock.now()
        served = int(known.get(KEY, now))
        found: Found = {}
        if KEY not in known or served > now + _DAY:  # The date was far ahead, and is corrected.
            served, found = now, {KEY: Item(str(now), is_news=False)}
        elif self._next(served) <= now:
            served, found = now, {KEY: Item(str(now))}
        self._served, self._due = served, self._next(served)
        return found

    def _next(self, timestamp: int) -> int:
        return next(cron.after(self._cron, self._zone, timestamp))

    def describe(self, key: str, before: Item | None, after: Item | None) -> list[str]:
        end = int(after.digest) if after else clock.now()
        if not before:
            return [f"next due {cron.shown(self._next(end), self._zone)}"]
        coming = cron.after(self._cron, self._zone, int(before.digest))
        due = list(islice(takewhile(lambda timestamp: timestamp <= end, coming), _COUNTED + 1)) or [
            end
        ]
        first = cron.shown(due[0], self._zone)
        if len(due) == 1:
            return [f"due {first}"]
        times = f"over {_COUNTED:,}" if len(due) > _COUNTED else len(due)
        return [f"due {times} times since {first}; this message stands for them all"]
