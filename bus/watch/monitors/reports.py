"""Decides when a watch monitor's changes are mailed, and words them."""

from collections.abc import Callable

from bus import text
from bus.watch import event_mail
from bus.watch.monitors import cron, schema
from bus.watch.monitors.baseline import Baseline, Change, State
from bus.watch.monitors.sources.base import Item

QUIET_PERIOD = 15_000  # Milliseconds without a change, after which urgent mail goes.
_LONGEST_DELAY = 60_000
_NAMED = 100
_DETAILED = 20
_ROOM = 5000  # Characters of detail. With the instructions it has to fit a hook's frame.

Describe = Callable[[str, Item | None, Item | None], list[str]]


def due_at(front: schema.FrontMatter, urgency: str, state: State, now: int) -> int | None:
    """Returns when the unsent changes are due, or None if there are none."""
    if state.first_at is None or state.last_at is None:
        return None
    first, last, notify = state.first_at, state.last_at, front.notify
    if max(last, state.sent_at) > now + 60_000:  # The date has been set back.
        return now
    if isinstance(notify, schema.Debounce):
        return last + notify.settle_for
    if isinstance(notify, schema.Throttle):
        return state.sent_at + notify.suppress_for
    if isinstance(notify, schema.Rollup):
        return next(cron.after(notify.window, notify.timezone, first))
    return min(last + QUIET_PERIOD, first + _LONGEST_DELAY) if urgency == "high" else first


def summary(baseline: Baseline, changes: list[Change], describe: Describe | None) -> list[str]:
    """Returns a line for each item, with its diff while there is room, and counts the rest."""
    lines, room = [], _ROOM
    for index, change in enumerate(changes[:_NAMED]):
        again = f" ({change.times:,} changes)" if change.times > 1 else ""
        if change.before == change.after:
            lines.append(f"{change.key} changed, and is back as it was{again}")
            continue
        lines.append(f"{change.verb} {change.key}{again}")
        if describe and index < _DETAILED and room > 0:
            share = max(room // min(len(changes) - index, 5), 500)
            details = fitted(describe(change.key, *baseline.items(change)), share)
            room -= sum(len(line) + 5 for line in details)
            lines += [f"  {line}" for line in details]
    if len(changes) > _NAMED:
        lines.append(f"and {len(changes) - _NAMED:,} more")
    return [event_mail.cut(line, 500) for line in lines]


def fitted(lines: list[str], room: int) -> list[str]:
    for index, line in enumerate(lines):
        if room <= 0:
            return [*lines[:index], f"({text.count(len(lines) - index, 'more line')})"]
        room -= len(line) + 5
    return lines
