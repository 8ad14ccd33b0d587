"""Which job stands for each key of a plan, and on which branches pools have landed work."""

from __future__ import annotations

from bus.fast.record import Record
from bus.store.database import queries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.store.database import Store

SQL = queries(__file__)


class Row(Record):
    key: str
    job: int
    """Its latest try."""
    title: str
    own_text: str
    whole_text: str
    """These three are digests."""
    names: str
    """As JSON."""
    redo: str


def add(store: Store, project: str | None, queue: str, row: Row) -> None:
    store.run(SQL["add"], project=project or "", queue=queue, **vars(row))


def ask_for_a_redo(store: Store, job: int, words: str) -> None:
    store.run(SQL["redo"], job=job, words=words)


def of_queue(store: Store, project: str | None, queue: str) -> list[Row]:
    return store.all(Row, SQL["of_queue"], project=project or "", queue=queue)


def forget(store: Store, project: str | None, queue: str) -> None:
    store.run(SQL["forget"], project=project or "", queue=queue)


def follow_retry(store: Store, job: int, retry: int) -> None:
    store.run(SQL["follow"], job=job, retry=retry)


def has(store: Store, job: int) -> bool:
    return bool(store.value(SQL["has"], job=job))


def unread_outcomes(store: Store, project: str | None, queue: str, sender: str) -> list[int]:
    return store.column(SQL["unread_outcomes"], project=project or "", queue=queue, sender=sender)


def naming(store: Store, job: int) -> list[int]:
    """Returns the jobs that say they need this one. A plan's mere order says no such thing."""
    return store.column(SQL["naming"], job=job)


def note_branch(
    store: Store, project: str, branch: str, queue: str, source: str, ending: str | None
) -> None:
    """Records that a pool of the queue lands on the branch, which will be merged into `source`."""
    place = {"project": project, "branch": branch, "queue": queue}
    store.run(SQL["note_branch"], source=source, now=store.now, ending=ending, **place)


def branches(store: Store, project: str) -> list[tuple[str, str, str, str | None]]:
    """Returns what `note_branch` has recorded for the project, the latest first."""
    return store.rows(SQL["branches"], project=project)


def latest_branches(store: Store, limit: int) -> list[tuple[str, str, int]]:
    """Returns each project and branch, with when a pool last began or ended there."""
    return store.rows(SQL["latest_branches"], limit=limit)


def lands(store: Store, project: str | None, queue: str) -> bool:
    """Whether a pool has landed that queue's work on a branch."""
    return bool(store.value(SQL["lands"], project=project, queue=queue))
