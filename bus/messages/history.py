"""Read-only lists: the log, threads, open work and jobs."""

from __future__ import annotations

from bus.agents import registry
from bus.agents.model import Agent
from bus.fast.record import Record
from bus.messages import children, receive, reports, storage
from bus.messages.model import STATUSES, Message
from bus.store.database import array, queries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bus.kinds import Via
    from bus.messages.model import Projects
    from bus.store.database import Store

SQL = queries(__file__)

MOST_TOTALLED = 1000
"""Of the jobs in one state, unless a queue or a time is given. Else history would slow `jobs`."""


class Jobs(Record):
    jobs: list[Message]
    """The latest in each state, oldest first."""
    children: dict[int, children.Child]
    """By job, for those that `delegate` started an agent for."""
    queues: dict[str, dict[str, int]]
    """For each queue, how many jobs are in each state."""
    totals: dict[str, float]
    """Of the jobs that match, listed or not: how many are in each state, and what they cost.
    A job that was retried counts once, with the cost of all its tries. One that was `rejected`
    is neither `done` nor `failed`."""
    left_out: int
    """How many of those are not listed."""
    partly_totalled: list[str]
    """The states that have older jobs, which `totals` and `left_out` do not count."""

    def as_json(self) -> dict[str, Any]:
        jobs = [job.as_json() for job in self.jobs]
        for job in jobs:
            if job["id"] in self.children:
                job["child"] = self.children[job["id"]].as_json()
        return {
            "jobs": jobs,
            "queues": self.queues,
            "totals": self.totals,
            "left_out": self.left_out,
            "partly_totalled": self.partly_totalled,
        }


def replies(store: Store, message_id: int) -> list[Message]:
    return store.all(Message, SQL["replies"], id=message_id)


def open_work(store: Store, agent: Agent, limit: int) -> list[Message]:
    return storage.get_all(store, store.column(SQL["open"], agent_id=agent.agent_id, limit=limit))


def unread_work(store: Store, agent: Agent, limit: int) -> list[Message]:
    """Returns the requests and jobs that the agent has yet to read."""
    ids = store.column(SQL["unread_work"], agent_id=agent.agent_id, limit=limit)
    return storage.get_all(store, ids)


def in_status(store: Store, agent: Agent, status: str, limit: int) -> list[Message]:
    limit = min(limit, registry.tallies(store, agent.agent_id).get(status, 0))
    ids = store.column(SQL["in_status"], mailbox=agent.agent_id, status=status, limit=limit)
    return storage.get_all(store, ids)


def jobs(store: Store, limit: int, queue: str | None, since: int) -> Jobs:
    """Lists the latest jobs in each state: those that are open, or that ended since then."""
    most = 1 << 62 if queue or since else max(limit, MOST_TOTALLED)
    scope = {"queue": queue, "since": since, "limit": most + 1}
    ids, totalled, partly = [], [], set()
    totals: dict[str, float] = dict.fromkeys(STATUSES, 0)
    for status, is_held_back in [*((status, False) for status in STATUSES), ("claimed", True)]:
        latest = store.column(SQL["jobs"], status=status, back=is_held_back, **scope)
        shown_as = "new" if is_held_back else status
        ids += latest[:limit]
        totalled += latest[:most]
        retried = store.column(SQL["retried"], ids=array(latest[:most]))
        totals[shown_as] += min(len(latest), most) - len(retried)
        if len(latest) > most:
            partly.add(shown_as)
    rejected = dict(store.rows(SQL["rejected"], ids=array(totalled)))
    totals |= {status: totals[status] - count for status, count in rejected.items()}
    totals["rejected"] = sum(rejected.values())
    [amounts] = store.rows(SQL["totals"], ids=array(totalled))
    for name, amount in zip(reports.AMOUNTS, amounts, strict=True):
        totals[name] = round(amount or 0, 6)
    queues = {
        each.agent_id: dict.fromkeys(STATUSES, 0) | registry.tallies(store, each.agent_id)
        for each in registry.queues(store)
        if queue in (None, each.agent_id)
    }
    for mailbox, held_back in store.rows(SQL["held_back"]):
        if counts := queues.get(mailbox):
            counts["claimed"] -= held_back
            counts["new"] += held_back
    for mailbox, status, count in store.rows(SQL["retried_in_queues"]):
        if counts := queues.get(mailbox):
            counts[status] -= count
    return Jobs(
        jobs=storage.get_all(store, ids),
        children={child.job: child for child in children.of_jobs(store, ids)},
        queues={mailbox.partition(":")[2]: counts for mailbox, counts in queues.items()},
        totals=totals,
        left_out=len(totalled) - len(ids),
        partly_totalled=[status for status in STATUSES if status in partly],
    )


def outcome_of(store: Store, job: int) -> Message | None:
    return next(iter(storage.get_all(store, store.column(SQL["outcome"], job=job))), None)


def last_id(store: Store) -> int:
    return int(store.value(SQL["last_id"]))


def log_ids(
    store: Store,
    *,
    agent: Agent | None = None,
    thread: Message | None = None,
    since: int | None = None,
    words: str | None = None,
    after: int | None = None,
    before: int | None = None,
    limit: int,
) -> list[int]:
    """The last `limit` matches or, given `after`, the first that follow it; oldest first."""
    values: dict[str, Any] = {
        "after": max(after or 0, last_before(store, since) if since else 0),
        "before": before or 1 << 62,
        "agent": agent and agent.agent_id,
        "root": thread and (thread.thread or thread.id),
        "limit": limit,
    }
    conditions = ["id > :after AND id < :before"]
    order = "DESC" if after is None else "ASC"
    ids: list[int] = []
    if words:
        from bus.messages import search

        conditions += search.conditions(store, words, values)
        if not agent and not thread:  # Those have indexes of their own.
            ids, start = search.in_index(store, words, " AND ".join(conditions), order, values)
            values["after"] = max(values["after"], start - 1)
    # One query for each way to match, so that each walks its own index and stops at the limit.
    by_agent = ["from_agent = :agent", "to_agent = :agent"] if agent else ["1"]
    ways = by_agent
    if thread:
        conditions.append(f"({' OR '.join('+' + way for way in by_agent)})")
        ways = ["id = :root", "thread = :root"]
    for way in ways:
        where = " AND ".join([way, *conditions])
        query = f"SELECT id FROM messages WHERE {where} ORDER BY id {order} LIMIT :limit"
        ids += store.column(query, **values)
    return sorted(set(ids))[slice(-limit, None) if after is None else slice(limit)]


def lengths(store: Store, ids: list[int]) -> list[tuple[int, int]]:
    """Returns the id of each that still exists, with its body's length in bytes."""
    return store.rows(SQL["lengths"], ids=array(ids))


def last_before(store: Store, time: int) -> int:
    """Returns the id just before the first message sent at or after the time.

    It scans, since ids do not rise with time once the clock has been set back.
    """
    return int(store.value(SQL["last_before"], time=time))


def not_running(store: Store, queue: str | None, via: Via, projects: Projects = None) -> list[int]:
    """Returns the jobs that are parked, waiting or withheld, as `via` asks, in one queue or all."""
    return sorted(store.column(SQL["not_running"], queue=queue, via=via, **receive.only(projects)))


def in_queue(
    store: Store, queue: str, *statuses: str, since: int = 0, projects: Projects = None
) -> list[int]:
    scope = {"queue": queue, "since": since, **receive.only(projects)}
    return [job for each in statuses for job in store.column(SQL["in_queue"], status=each, **scope)]


def count_unfinished(store: Store, queue: str, projects: Projects, most: int = 1000) -> int:
    """Counts those projects' unfinished jobs or, if there are over `most`, all of the queue's."""
    total = registry.unfinished(store, queue)
    if projects is None or not total:
        return total
    scope = {"queue": queue, "most": most + 1, **receive.only(projects)}
    return count if (count := store.value(SQL["count_unfinished"], **scope)) <= most else total


def unfinished_elsewhere(store: Store, queue: str, project: str | None) -> dict[str, list[int]]:
    """Returns the queue's unfinished jobs that belong to other projects, by project."""
    found: dict[str, list[int]] = {}
    for other, job in store.rows(SQL["unfinished_elsewhere"], queue=queue, project=project or ""):
        found.setdefault(other, []).append(job)
    return found
