"""The record of each agent that bus has started for a job."""

from __future__ import annotations

from bus.fast.record import Record
from bus.store.database import array, queries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.store.database import Store

SQL = queries(__file__)


class Child(Record):
    job: int
    agent_id: str
    parent: str
    depth: int
    window: str | None
    worktree: str | None
    branch: str | None


def add(store: Store, job: int, agent_id: str, parent: str, depth: int) -> None:
    store.run(SQL["add"], job=job, agent_id=agent_id, parent=parent, depth=depth)


def set_window(store: Store, job: int, window: str) -> None:
    store.run(SQL["set_window"], job=job, window=window)


def set_worktree(store: Store, job: int, worktree: str, branch: str) -> None:
    store.run(SQL["set_worktree"], job=job, worktree=worktree, branch=branch)


def of_job(store: Store, job: int) -> Child | None:
    return next(iter(of_jobs(store, [job])), None)


def of_jobs(store: Store, jobs: list[int]) -> list[Child]:
    return store.all(Child, SQL["of_jobs"], ids=array(jobs))


def of_agent(store: Store, agent_id: str) -> Child | None:
    """Returns the latest record, since one name can be given to one child after another."""
    return store.one(Child, SQL["of_agent"], agent_id=agent_id)


def unfinished_jobs(store: Store, agent_id: str) -> list[int]:
    """Returns the unfinished jobs that the agent was started for."""
    return store.column(SQL["unfinished_jobs"], agent_id=agent_id)


def count_live(store: Store, parent: str) -> int:
    return int(store.value(SQL["count_live"], parent=parent))
