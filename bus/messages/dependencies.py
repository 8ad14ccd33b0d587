"""Which jobs wait for which. `states.end` asks here what an ending releases, or fails."""

from __future__ import annotations

from bus.store.database import array, queries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.store.database import Store

SQL = queries(__file__)

MOST = 1000
"""How many jobs one job may come after."""


def add(store: Store, job: int, needs: list[int]) -> None:
    store.run(SQL["add"], job=job, needs=array(needs))


def of(store: Store, job: int) -> list[int]:
    """Returns the jobs that it still waits for."""
    return store.column(SQL["of"], job=job)


def forget(store: Store, jobs: list[int]) -> None:
    """Records that these jobs no longer wait."""
    store.run(SQL["forget"], ids=array(jobs))


def meet(store: Store, done: list[int]) -> list[int]:
    """Records that these jobs are done, and returns the jobs that now wait for nothing."""
    affected = store.column(SQL["meet"], ids=array(done))
    return store.column(SQL["ready"], ids=array(set(affected))) if affected else []


def needed(store: Store, jobs: list[int]) -> list[int]:
    """Returns those of the jobs that another waits for."""
    return store.column(SQL["needed"], ids=array(jobs))


def all_after(store: Store, jobs: list[int]) -> list[int]:
    """Returns every job that waits for one of these, directly or through others."""
    return store.column(SQL["all_after"], ids=array(jobs))


def blame(store: Store, jobs: list[int], cause: int, status: str) -> str:
    """Records that the jobs cannot run since `cause` has ended so. Returns that in words."""
    why = f"it comes after #{cause}, which {'was cancelled' if status == 'cancelled' else status}"
    store.run(SQL["blame"], ids=array(jobs), cause=cause, why=why)
    return why


def failed_with(store: Store, cause: int) -> list[int]:
    """Returns the jobs that failed because this one did, each after those that it needs."""
    return store.column(SQL["failed_with"], cause=cause)
