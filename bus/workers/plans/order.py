"""Works out what each job of a plan directly waits for."""

from collections.abc import Collection

from bus.errors import UsageError
from bus.messages import dependencies, plans
from bus.messages.model import Draft
from bus.workers.plans.model import Item, fault

_MOST_EDGES = 400  # Between two groups that each run side by side. Beyond that, they get a join.

Step = tuple[Item | None, str, list[str]]
"""A job, its key and the keys that it is after. With no job, it is a join, which only waits."""


def require_sound(items: list[Item]) -> None:
    lines: dict[str, int] = {}
    for item in items:
        if item.key.casefold() in lines:
            first = lines[item.key.casefold()]
            raise fault(item.line, f"the label {item.key} is also on line {first}; change one")
        lines[item.key.casefold()] = item.line
    keys = {item.key for item in items}
    for item in items:
        if unknown := [name for name in item.names if name not in keys]:
            raise fault(item.line, f"no job has the key {unknown[0]!r}; correct it")
    steps(items, {item.key for item in items if item.is_ticked})


def steps(items: list[Item], left_out: Collection[str]) -> list[Step]:
    """Returns the other jobs, each after those that it waits for."""
    found: list[Step] = []
    last: dict[str, None] = {}
    """The jobs so far that no other waits for. To come after them is to come after all."""
    for group in _groups(items):
        group = [item for item in group if item.key not in left_out]
        before, followers = [*last], sum(item.keeps_order for item in group)
        if followers:
            last = {}
            if len(before) > 1 and len(before) * followers > _MOST_EDGES:
                before = _joined(before, group[0].key, found)
        for item in group:
            named = [name for name in item.names if name not in left_out]
            after = [*dict.fromkeys([*(before if item.keeps_order else ()), *named])]
            found.append((item, item.key, after))
            for name in named:
                last.pop(name, None)
            last[item.key] = None
    try:
        drafts = [Draft(body="", key=key, after=after) for _, key, after in found]
        return [found[index] for index, _ in plans.in_order(drafts)]
    except UsageError as error:
        item = next(each for each, _, _ in found[error.draft or 0 :] if each)
        raise fault(item.line, str(error)) from None


def _groups(items: list[Item]) -> list[list[Item]]:
    groups: list[list[Item]] = []
    for item in items:
        is_beside = groups and groups[-1][0].side_by_side == item.side_by_side
        if is_beside and item.side_by_side is not None:
            groups[-1].append(item)
        else:
            groups.append([item])
    return groups


def _joined(keys: list[str], following: str, found: list[Step]) -> list[str]:
    """Adds joins that wait for all the keys, and returns theirs."""
    joins: list[str] = []
    for start in range(0, len(keys), dependencies.MOST):
        joins.append(f"before {following} ({len(joins) + 1})")
        found.append((None, joins[-1], keys[start : start + dependencies.MOST]))
    return joins
