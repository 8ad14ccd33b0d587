"""Work that a child has handed in, and how far it has come. A row grants nothing.

         start             send_back
    queued --> checking -----------> returned
      ^           | '----- stall --> stalled
      |           '------- hold ---> waiting
      '----------------- release ------'

`review` leads from `checking` to `reviewing`, which ends in `release`, `send_back` or `hold`.
`land` leads to `landing`: its branch may have moved, so it is too late to cancel the job.

A candidate counts only while its job is `checking`. It is removed when its work is accepted, or
its child replies again.
"""

from __future__ import annotations

from bus.fast.record import Record
from bus.store.database import queries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.kinds import CandidateState
    from bus.store.database import Store

SQL = queries(__file__)

LANDER = "lander"
"""The role in which a line's lander listens on its topic."""

WITH_THE_LANDER = ("queued", "checking", "landing")

CHANGES: dict[str, tuple[tuple[CandidateState, ...], CandidateState]] = {
    "start": (("queued", "checking"), "checking"),  # Again, if a lander has died.
    "land": (("checking",), "landing"),
    "go_on": (("landing",), "checking"),  # The branch has not moved after all.
    "review": (("checking",), "reviewing"),
    "send_back": (("checking", "reviewing"), "returned"),
    "stall": (("checking", "landing"), "stalled"),
    "hold": (("checking", "reviewing"), "waiting"),
    "release": (("waiting", "reviewing"), "queued"),
}
"""The states in which each change is allowed, and the state that it leads to."""


class Candidate(Record):
    job: int
    line: str
    state: CandidateState
    ts: int


def topic(line: str) -> str:
    return f"line-{line}"


def add(store: Store, job: int, line: str) -> None:
    """Puts the job at the end of the line, in place of any earlier candidate of its own."""
    store.run(SQL["add"], job=job, line=line, now=store.now)
    store.notify(topic(line))


def remove(store: Store, job: int) -> None:
    _announce(store, store.rows(SQL["remove"], job=job))


def change(store: Store, job: int, name: str) -> bool:
    """Returns False, and does nothing, if the candidate's state does not allow that change."""
    allowed, state = CHANGES[name]
    if is_allowed := (candidate := of(store, job)) is not None and candidate.state in allowed:
        _announce(store, store.rows(SQL["set"], job=job, state=state))
    return is_allowed


def _announce(store: Store, changed: list[tuple[str, str]]) -> None:
    for line, child in changed:
        store.notify(topic(line))
        store.notify(child)


def of(store: Store, job: int) -> Candidate | None:
    return store.one(Candidate, SQL["of"], job=job)


def in_line(store: Store, line: str) -> list[int]:
    """Returns the jobs that the line's lander has yet to deal with, the oldest first."""
    return store.column(SQL["in_line"], line=line)


def waiting(store: Store) -> list[Candidate]:
    """Returns those that wait for the person."""
    return store.all(Candidate, SQL["waiting"])


def is_in_hand(store: Store, job: int) -> bool:
    """Whether a lander or the person will deal with the job, so that it needs no supervisor."""
    if (candidate := of(store, job)) and candidate.state in WITH_THE_LANDER:
        return bool(store.signals.listeners(topic(candidate.line)))
    return candidate is not None and candidate.state == "waiting"
