"""Jobs that come after others: the order of a batch, and what `after` names."""

import graphlib
import heapq

from bus import text
from bus.agents.model import SYSTEM
from bus.errors import UsageError
from bus.messages import dependencies, states, storage
from bus.messages.model import Draft, Message
from bus.store.database import Store


def in_order(drafts: list[Draft]) -> list[tuple[int, list[int]]]:
    """Returns each draft's index, with the indexes of the drafts that it names by key.

    A draft comes after those, and otherwise keeps its place.
    """
    by_key: dict[str | None, dict[str, int]] = {}
    for index, draft in enumerate(drafts):  # Those with one key and one address are one job.
        first = by_key.setdefault(draft.key, {}).setdefault(f"{draft.queue} {draft.to}", index)
        if draft.key and {*draft.after} != {*drafts[first].after}:
            raise _at(index, f"key {draft.key!r} is repeated with another `after`; use a new key")
    needs = {index: _named(draft, index, by_key) for index, draft in enumerate(drafts)}
    sorter = graphlib.TopologicalSorter(needs)
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        circle = error.args[1]
        keys = text.line(" after ".join(f"{drafts[index].key}" for index in reversed(circle)))
        raise _at(min(circle), f"its jobs wait for each other ({keys}); break the circle") from None
    ordered: list[tuple[int, list[int]]] = []
    ready: list[int] = []
    while sorter.is_active():
        for index in sorter.get_ready():
            heapq.heappush(ready, index)
        sorter.done(first := heapq.heappop(ready))
        ordered.append((first, needs[first]))
    return ordered


def _named(draft: Draft, index: int, by_key: dict[str | None, dict[str, int]]) -> list[int]:
    found: list[int] = []
    for item in dict.fromkeys(draft.after):
        if isinstance(item, str) and item not in by_key:
            raise _at(index, f"it is after {item!r}, but no line has that key; correct it")
        if isinstance(item, int) and str(item) in by_key:
            raise _at(index, f'{item} could be an id or a key; write the key as "{item}"')
        found += by_key[item].values() if isinstance(item, str) else []
    if len(found) > dependencies.MOST:
        raise _at(index, f"its keys name over {dependencies.MOST:,} jobs; add one between")
    return found


def _at(index: int, words: str) -> UsageError:
    error = UsageError(words)
    error.draft = index
    return error


def latest_tries(store: Store, jobs: list[Message], *, bare: bool = False) -> list[Message]:
    """Returns the jobs, with each one that has been retried replaced by its last retry."""
    found = {}
    for job in jobs:
        if not job.is_job:
            raise UsageError(f"#{job.id} is a {job.kind}; a job can only come after another job")
        while job.retried_as:
            job = storage.get(store, job.retried_as, bare=bare)
        found[job.id] = job
    return list(found.values())


def lost_cause(store: Store, needs: list[Message]) -> Message | None:
    """Returns the job that must be retried before one that comes after these can run, if any."""
    lost = next((n for n in needs if not n.is_unfinished and n.status != "done"), None)
    return lost and next(iter(storage.get_all(store, [lost.failed_with or lost.id])), lost)


def make_wait(store: Store, job: int, needs: list[Message]) -> None:
    """Holds a new job back until these are done, or fails it if one has ended otherwise."""
    if cause := lost_cause(store, needs):
        states.fail_dependents(store, [job], cause.id, cause.status)
    elif unfinished := [need.id for need in needs if need.is_unfinished]:
        dependencies.add(store, job, unfinished)
        states.wait(store, job)
    elif needs and storage.get(store, job, bare=True).to_agent == SYSTEM:
        states.end(store, [job], "done", tells=False)  # It only joins others.
