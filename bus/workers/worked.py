"""What a pool says as it ends: what it did, and what is left."""

from typing import Any

from bus.fast.record import Record
from bus.messages import history, storage
from bus.store.database import Store
from bus.workers import remains


class Worked(Record):
    """How a pool ended."""

    ok: bool
    """No job of the queue remains, none has failed since the pool started, and `tip` passed.
    False too if it did nothing, while jobs wait for a project whose folder is gone."""
    tip: dict[str, Any] | None
    """The last check of the branch, in a fresh folder: its `commit`, `passed` and `output`.
    Or the first check, with a `hint`, if that stopped the pool."""
    kept: list[dict[str, Any]]
    """Each landed job's worktree that was kept: its `folder`, and the `paths` that only it has."""
    done: list[int]
    failed: list[int]
    parked: list[int]
    held: list[int]
    """For the person's approval."""
    blocked: list[int]
    """They wait for a job that is parked or held."""
    waits: list[dict[str, Any]]
    """Each `job` that is parked or held, with `why`, and the `command` that moves it."""
    elsewhere: list[dict[str, Any]]
    """The `jobs` that it left to another `project`, and their `count`."""
    remaining: int
    stopped: str | None
    """Why it stopped before the queue was empty."""


def account_for(
    store: Store,
    queue: str,
    projects: tuple[str, str],
    began: int,
    done: list[int],
    stopped: str | None,
    tip: dict[str, Any] | None,
) -> Worked:
    """`projects` are the pool's own, and none."""
    with store.read():
        failed = history.in_queue(store, queue, "failed", "expired", since=began, projects=projects)
        remaining = history.count_unfinished(store, queue, projects, most=1 << 60)
        stuck = remains.stuck(store, queue, projects)
        waits = remains.what_waits(store, stuck)
        others = remains.elsewhere(store, queue, projects[0])
        reports = [job.report or {} for job in storage.get_all(store, done, bare=True)]
    may_have_moved = not done and any(map(remains.is_gone, others))
    return Worked(
        ok=not (failed or remaining or may_have_moved or (tip and not tip["passed"])),
        tip=tip,
        kept=[report["kept"] for report in reports if "kept" in report],
        done=done,
        failed=sorted(failed),
        parked=stuck.parked,
        held=stuck.held,
        blocked=stuck.blocked,
        waits=waits,
        elsewhere=others,
        remaining=remaining,
        stopped=stopped if remaining else None,
    )
