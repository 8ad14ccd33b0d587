"""Which job stands for each key of a plan, and on which branches pools have landed work."""

from __future__ import annotations

from bus.fast import json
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


def add(
    store: Store,
    project: str | None,
    queue: str,
    key: str,
    job: int,
    title: str,
    own_text: str,
    whole_text: str,
    names: list[str],
) -> None:
    texts = {"title": title, "own_text": own_text, "whole_text": whole_text}
    place = {"project": project or "", "queue": queue, "key": key}
    store.run(SQL["add"], job=job, names=json.dumps(names), **place, **texts)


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


def note_branch(store: Store, project: str, branch: str, queue: str, source: str) -> None:
    """Records that a pool of that queue lands on the branch, which is for `source`."""
    place = {"project": project, "branch": branch, "queue": queue}
    store.run(SQL["note_branch"], source=source, now=store.now, **place)


def branches(store: Store, project: str) -> list[tuple[str, str, str]]:
    """Returns each such branch with its queue and its source, the latest first."""
    return store.rows(SQL["branches"], project=project)
