"""Every change of a message's state. No other module writes `status`, `via` or `holder`.

             claim               confirm
    new ------------> delivering --------> held (a job)
     | ^ ------------> leased ----------->   |
     | '------------- put_back --------------'
     |
     | park                      offer
     '------> parked ----------------------> new

    any open state --- end ---> done, failed, cancelled or expired

Mail that is not a job is done once it is confirmed. A request then stays open until it is answered.
"""

from __future__ import annotations

from bus.store.database import UNANSWERED, array, queries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from bus.agents.model import Agent
    from bus.kinds import Ending, Via
    from bus.store.database import Store

STATES = {
    "new": "status = 'new'",
    "printing": "via = 'printing'",
    "shown": "via = 'hook' OR via = 'shell'",
    "leased": "via = 'lease'",
    "held": "via = 'held'",
    "parked": "via = 'parked'",
    "unanswered": UNANSWERED,
}
"""How each open state is stored. A message is *delivering* while it is printing or shown."""

_CLAIMED = ("printing", "shown", "leased", "held")

STARTS_FROM = {
    "claim": ("new",),
    "mark_printed": ("printing",),
    "await_next_turn": ("shown",),
    "confirm_mail": ("printing", "shown", "leased"),
    "confirm_jobs": _CLAIMED,
    "renew": _CLAIMED,
    "put_back": _CLAIMED,
    "park": ("new", *_CLAIMED, "parked"),
    "offer": ("new", *_CLAIMED, "parked"),
    "hold_remotely": ("new", "held"),
    "change_holder": (*_CLAIMED, "parked"),
    "end": tuple(STATES),
}
"""The states in which each change is allowed. In any other, it does nothing."""

# The "+" keeps SQLite from choosing an index by this condition.
SQL = {
    change: sql.replace("{from}", f"+({' OR '.join(map(STATES.__getitem__, STARTS_FROM[change]))})")
    for change, sql in queries(__file__).items()
}


def claim(
    store: Store,
    holder: Agent,
    ids: list[int],
    *,
    token: str | None,
    mail: tuple[Via, int],
    jobs: tuple[Via, int | None],
) -> None:
    """Gives messages to a holder. `mail` and `jobs` each say how, and for how many milliseconds."""
    store.run(
        SQL["claim"],
        ids=array(ids),
        holder=holder.agent_id,
        token=token,
        via=mail[0],
        lease=mail[1],
        job_via=jobs[0],
        job_lease=jobs[1],
        now=store.now,
        tick=store.tick,
    )
    store.notify(holder.agent_id)


def mark_printed(store: Store, holder: str, token: str) -> None:
    """Records that a hook has written out all that it claimed under the token."""
    store.run(SQL["mark_printed"], holder=holder, token=token)


def await_next_turn(store: Store, message_id: int) -> None:
    """Takes the time limit off a delivery, so that it causes no further nudge."""
    store.run(SQL["await_next_turn"], id=message_id)


def confirm_mail(store: Store, ids: list[int]) -> None:
    store.run(SQL["confirm_mail"], ids=array(ids), now=store.now)


def confirm_jobs(store: Store, ids: list[int], lease: int | None) -> None:
    """Puts jobs in progress. With no lease, they are held for as long as their holder lives."""
    store.run(SQL["confirm_jobs"], ids=array(ids), lease=lease, now=store.now, tick=store.tick)


def renew(store: Store, message_id: int, lease: int) -> None:
    store.run(SQL["renew"], id=message_id, lease=lease, tick=store.tick)


def put_back(store: Store, message_id: int, lane: int, note: str | None) -> None:
    store.run(SQL["put_back"], id=message_id, lane=lane, note=note)


def park(store: Store, job: int, recipient: str, note: str) -> None:
    """Lets the person hold a job: it stays open for its sender, and nobody is offered it."""
    store.run(SQL["park"], id=job, recipient=recipient, note=note)


def offer(store: Store, job: int, recipient: str, lane: int, priority: int) -> None:
    """Makes a job unread again, with all its tries, because the person has started its card."""
    store.run(SQL["offer"], id=job, recipient=recipient, lane=lane, priority=priority)


def hold_remotely(store: Store, job: int, holder: Agent) -> None:
    """Records that a job is in progress on another machine, which keeps its lease."""
    store.run(SQL["hold_remotely"], id=job, holder=holder.agent_id, now=store.now)


def change_holder(store: Store, old: str, new: str) -> None:
    """Moves all of an agent's claims to the agent that it is being merged into."""
    store.run(SQL["change_holder"], old=old, new=new)


def end(
    store: Store,
    ids: Iterable[int],
    status: Ending,
    *,
    reader: Agent | None = None,
    note: str | None = None,
) -> list[int]:
    """Ends those that are open, and returns their ids. The caller sends any outcomes."""
    ended = store.rows(
        SQL["end"],
        ids=array(ids),
        status=status,
        reader=reader and reader.agent_id,
        note=note,
        now=store.now,
    )
    for mailbox in {mailbox for _, mailbox in ended}:
        store.notify(mailbox)
    return [message_id for message_id, _ in ended]
