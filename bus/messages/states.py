"""Every change of a message's state. No other module writes `status`, `via` or `holder`.

             claim               confirm        submit
    new ------------> delivering ------> working ------> checking
     | ^ -----------> leased              ^ | <--------'   |
     | | -----------> assigned --- claim -' |   reopen     |
     | '------------- put_back -------------'--------------'
     |
     |--- park -----> parked --- offer ---> new
     |--- wait -----> waiting -- release -> new
     '--- withhold -> withheld - release -> new

    any open state --- end ---> done, failed, cancelled or expired

Mail that is not a job is done once it is confirmed. A request then stays open until it is answered.
"""

from __future__ import annotations

from bus.agents import registry
from bus.agents.model import SYSTEM
from bus.messages import dependencies, outcomes, storage
from bus.store.database import UNANSWERED, array, queries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from bus.agents.model import Agent
    from bus.kinds import Ending, Status, Via
    from bus.store.database import Store

STATES = {
    "new": "status = 'new'",
    "printing": "via = 'printing'",
    "shown": "via = 'hook' OR via = 'shell'",
    "leased": "via = 'lease'",
    "working": "via = 'held'",
    "assigned": "via = 'assigned'",
    "checking": "via = 'checking'",
    "parked": "via = 'parked'",
    "waiting": "via = 'waiting'",
    "withheld": "via = 'withheld'",
    "unanswered": UNANSWERED,
}
"""How each open state is stored. A message is *delivering* while it is printing or shown."""

_CLAIMED = ("printing", "shown", "leased", "working")
_TAKEN = (*_CLAIMED, "assigned", "checking")

STARTS_FROM = {
    "claim": ("new", "assigned"),
    "assign": ("new", "printing", "shown", "checking"),
    "submit": ("new", *_TAKEN),
    "reopen": ("checking",),
    "leave_to_bus": ("checking",),
    "set_deadline": _TAKEN,
    "wait": ("new",),
    "withhold": ("new",),
    "release": ("waiting", "withheld"),
    "mark_printed": ("printing",),
    "await_next_turn": ("shown",),
    "confirm_mail": ("printing", "shown", "leased"),
    "confirm_jobs": _CLAIMED,
    "renew": _CLAIMED,
    "put_back": _TAKEN,
    "park": ("new", *_TAKEN, "parked"),
    "unpark": ("parked",),
    "offer": ("new", *_TAKEN, "parked"),
    "hold_remotely": ("new", "working"),
    "change_holder": (*_TAKEN, "parked"),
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
    """Puts jobs in progress. With no lease, they stay so for as long as their holder lives."""
    store.run(SQL["confirm_jobs"], ids=array(ids), lease=lease, now=store.now, tick=store.tick)


def renew(store: Store, message_id: int, lease: int) -> None:
    store.run(SQL["renew"], id=message_id, lease=lease, tick=store.tick)


def put_back(
    store: Store, message_id: int, lane: int, note: str | None, *, is_free: bool = False
) -> None:
    """Makes a message unread again. If that `is_free`, the delivery does not count as a try."""
    store.run(SQL["put_back"], id=message_id, lane=lane, note=note, is_free=is_free)


def assign(store: Store, job: int, child: Agent) -> None:
    """Keeps a job for a child, whose next prompt delivers it."""
    store.run(SQL["assign"], id=job, holder=child.agent_id, now=store.now)


def submit(store: Store, job: int, child: str) -> None:
    """Leaves a job's outcome to the supervisor of its child."""
    store.run(SQL["submit"], id=job, holder=child, now=store.now)


def reopen(store: Store, job: int) -> None:
    """Gives a job back to its child, which has more to do."""
    store.run(SQL["reopen"], id=job)


def leave_to_bus(store: Store, job: int) -> None:
    """Takes a job from a child that has exited, while its work waits to be accepted."""
    store.run(SQL["leave_to_bus"], id=job)


def set_deadline(store: Store, job: int, tick: int | None) -> None:
    store.run(SQL["set_deadline"], id=job, deadline=tick, tick=store.tick)


def wait(store: Store, job: int) -> None:
    store.run(SQL["wait"], id=job)


def withhold(store: Store, ids: list[int]) -> None:
    """Keeps messages from their reader until the person approves them."""
    store.run(SQL["withhold"], ids=array(ids))


def release(store: Store, ids: list[int]) -> None:
    """Offers messages that were held back. A job for bus itself has only joined others."""
    released = store.rows(SQL["release"], ids=array(ids))
    for mailbox, lane in {(mailbox, lane) for _, mailbox, lane in released}:
        storage.signal_unread(store, registry.get(store, mailbox), lane)
    if joins := [job for job, mailbox, _ in released if mailbox == SYSTEM]:
        end(store, joins, "done", tells=False)


def park(store: Store, job: int, recipient: str, note: str) -> None:
    """Lets the person hold a job: it stays open for its sender, and nobody is offered it."""
    store.run(SQL["park"], id=job, recipient=recipient, note=note)


def unpark(store: Store, job: int, note: str) -> None:
    """Makes a parked job unread again, with the tries that it had."""
    store.run(SQL["unpark"], id=job, note=note)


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
    last_words: str | None = None,
    tells: bool = True,
) -> list[int]:
    """Ends those that are open, and returns their ids. Jobs that waited for them go on, or fail.

    A job's sender, unless that is bus, gets an outcome with the `note`. Turn `tells` off only to
    send another outcome, or where the sender has ended the job itself.
    """
    ended = store.rows(
        SQL["end"],
        ids=array(ids),
        status=status,
        reader=reader and reader.agent_id,
        note=note,
        now=store.now,
    )
    for mailbox in {mailbox for row in ended for mailbox in row[1:3] if mailbox}:
        store.notify(mailbox)
    if were_waiting := [message_id for message_id, *_, has_needs in ended if has_needs]:
        dependencies.forget(store, were_waiting)
    if jobs := [message_id for message_id, _, _, is_job, _ in ended if is_job]:
        for needed in dependencies.needed(store, jobs):
            if status == "done":
                release(store, dependencies.meet(store, [needed]))
            else:
                fail_dependents(store, dependencies.all_after(store, [needed]), needed, status)
        if tells:
            outcomes.send_own(store, jobs, status, note or "no reason was given", last_words)
    return [row[0] for row in ended]


def fail_dependents(store: Store, ids: list[int], cause: int, status: Status) -> None:
    """Fails jobs that can never be offered, because the job `cause` has ended with that status."""
    dependencies.forget(store, ids)
    why = dependencies.blame(store, ids, cause, status)
    end(store, ids, "failed", note=why)
