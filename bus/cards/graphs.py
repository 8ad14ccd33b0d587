"""Jobs that come after others, grouped into plans that can be drawn."""

from bus.cards import listing, model
from bus.cards.model import Card
from bus.fast.record import Record
from bus.messages import plans, storage
from bus.store.database import Store, queries

SQL = queries(__file__)

_MOST_OPEN = 150
_MOST_ENDED = 50  # For each state.
_MOST_EDGES = 50  # For each job.


class Step(Record):
    card: Card
    after: list[str]
    """The keys of the steps that it comes after."""
    depth: int
    """How long the longest chain before it is."""


class Plans(Record):
    plans: list[list[Step]]
    """The newest first. A step stands after those that it comes after."""
    is_cut: bool


def current(store: Store, readable: listing.Readable) -> Plans:
    """Returns the plans of the next jobs to run, and of the last to have ended."""
    groups = [
        (store.column(SQL["open"], status=status, limit=_MOST_OPEN + 1), _MOST_OPEN)
        for status in ("new", "claimed")
    ]
    for status in model.ENDINGS:
        ids = store.column(SQL["ended"], status=status, window=model.WINDOW, limit=_MOST_ENDED + 1)
        groups.append((ids, _MOST_ENDED))
    is_cut = any(len(ids) > most for ids, most in groups)
    jobs = {job.id: job for ids, most in groups for job in storage.get_all(store, ids[:most])}
    edges: dict[int, list[int]] = {}
    for job in list(jobs.values()):
        is_cut |= len(job.prerequisites) > _MOST_EDGES
        needs = plans.latest_tries(store, storage.get_all(store, job.prerequisites[:_MOST_EDGES]))
        # A retry that is newer than this job came too late to be waited for.
        earlier = {need.id: need for need in needs if need.id < job.id}
        jobs |= earlier
        edges[job.id] = list(earlier)

    for job in sorted(jobs.values(), key=lambda job: job.id):  # A cause is drawn, however far back.
        for cause in storage.get_all(store, {job.failed_with or job.id} - jobs.keys()):
            jobs[cause.id] = cause
            edges.setdefault(job.id, []).append(cause.id)

    cards, steps = listing.JobCards(store, readable), dict[int, Step]()
    for number in sorted(jobs):
        after = edges.get(number, [])
        depth = max((steps[need].depth + 1 for need in after), default=0)
        steps[number] = Step(card=cards.of(jobs[number]), after=[*map(str, after)], depth=depth)
    return Plans(plans=[[steps[n] for n in plan] for plan in _connected(edges)], is_cut=is_cut)


def _connected(edges: dict[int, list[int]]) -> list[list[int]]:
    """Returns the groups of ids that edges join, each in order, and the newest group first."""
    groups: list[set[int]] = []
    for job, needs in edges.items():
        joined = {job, *needs}
        touched = [group for group in groups if group & joined]
        groups = [group for group in groups if not group & joined] + [joined.union(*touched)]
    return sorted(map(sorted, groups), reverse=True)
