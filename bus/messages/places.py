"""The places in a pool. A child has one while it works, and gives it up while it waits.

They are counted here and not by the pool, so that they hold after the pool has been killed.
"""

from __future__ import annotations

from bus.store.database import queries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.kinds import Place
    from bus.store.database import Store

SQL = queries(__file__)

OUTAGES_ALONE = 3
"""After this many failed turns in a row, a child's place goes to another. If that one works, the
trouble is no outage but the first one's job."""

_KEEP = 30 * 86_400_000


def add_pool(store: Store, most: int) -> int:
    """Returns the id of a new pool, which has that many places."""
    store.run(SQL["prune"], before=store.now - _KEEP)
    return store.insert(SQL["add_pool"], most=most, now=store.now)


def is_free(store: Store, pool: int) -> bool:
    """Whether the pool may start another child. One that wants its place back comes first."""
    return bool(store.value(SQL["is_free"], pool=pool, also="wanted"))


def join(store: Store, job: int, pool: int) -> None:
    """Counts the job's child as the pool's. One that is new takes a place."""
    store.run(SQL["join"], job=job, pool=pool)


def change(store: Store, job: int, place: Place) -> None:
    for queue in store.column(SQL["set"], job=job, place=place):
        store.notify(queue)


def take(store: Store, job: int) -> bool:
    """Takes a place for the job's child, or else puts it in line for one and returns False."""
    pool = store.value(SQL["pool_if_waiting"], job=job)
    has_one = pool is None or bool(store.value(SQL["is_free"], pool=pool, also=None))
    change(store, job, "taken" if has_one else "wanted")
    return has_one


def note_unanswered_dialog(store: Store, job: int) -> None:
    store.run(SQL["note_unanswered"], job=job)


def is_person_away(store: Store, job: int) -> bool:
    """Whether a dialog in the job's pool has had no answer, and the person has given none since."""
    return bool(store.value(SQL["is_unanswered"], job=job))


def note_an_answer(store: Store) -> None:
    """Records that the person has answered something, and so is there."""
    store.run(SQL["note_answer"])
