"""Makes a message that has crossed follow the fate of its twin on the other machine.

The sender's own bus decides how its message ended: the first ending to be committed here stands.
Word that comes after that changes only the message's note.
"""

from __future__ import annotations

from bus.agents import registry, remote
from bus.agents.model import SYSTEM
from bus.fast.record import Record
from bus.kinds import Ending
from bus.messages import delivery, finish, states, storage
from bus.messages.model import Draft, Message
from bus.store.database import Store, queries

TYPE_CHECKING = False
if TYPE_CHECKING:  # `bus link forget` can do without pydantic.
    from bus.link import protocol

SQL = queries(__file__)


class Crossing(Record):
    message: int
    machine: str
    origin: int | None


def crossing(store: Store, machine: str, message_id: int | None) -> Crossing | None:
    return store.one(Crossing, SQL["crossing"], machine=machine, message=message_id)


def link(store: Store, machine: str, message_id: int, origin: int | None) -> None:
    """Records that a message has a copy on that machine. `origin` is its id there, if it came."""
    store.run(SQL["cross"], message=message_id, machine=machine, origin=origin)


def sent_to(store: Store, machine: str, message_id: int | None) -> Message | None:
    """A machine has a say only in the messages that were sent to it."""
    found = crossing(store, machine, message_id)
    return storage.get(store, found.message) if found and found.origin is None else None


def marked(machine: str, note: str | None) -> str | None:
    """Notes are shown as bus's own words, so one from elsewhere says where it is from."""
    return note and f"on {machine}, {note}"


def bounce(store: Store, message: Message, why: str) -> None:
    """Fails an open message and tells its sender."""
    if message.is_job:
        finish.fail(store, message, why)
        return
    states.end(store, [message.id], "failed", note=why)
    sender = registry.find(store, message.from_agent)
    if sender and sender.kind != "system":
        lane = delivery.ANSWER if message.kind == "request" else delivery.HIGH
        words = f"#{message.id} to {message.to_name} failed: {why}."
        # As a reply, so that `wait` shows it.
        storage.insert(
            store, SYSTEM, sender, Draft(body=words, kind="reply"), about=message, lane=lane
        )


def withdraw(store: Store, twin: Message, why: str, *, is_expired: bool = False) -> None:
    """Ends a message that came from another machine, as it has ended for its sender."""
    if not twin.is_open:
        return
    status: Ending = "expired" if is_expired and twin.status == "new" else "cancelled"
    states.end(store, [twin.id], status, note=why)
    finish.tell_holder_to_stop(store, twin, why)


def apply(store: Store, machine: str, receipt: protocol.Receipt) -> None:
    message = sent_to(store, machine, receipt.id)
    if message is None:
        return
    store.notify(message.to_agent)
    if not message.is_open:
        _note_if_too_late(store, machine, message, receipt)
    elif receipt.state == "refused":
        bounce(store, message, f"{machine} refused it: {receipt.note}")
    elif message.is_job:
        _follow_job(store, machine, message, receipt)
    elif receipt.state not in ("new", "claimed"):
        status: Ending = "done" if receipt.state == "read" else receipt.state
        reader = registry.get(store, message.to_agent) if receipt.is_read else None
        states.end(store, [message.id], status, reader=reader, note=marked(machine, receipt.note))
        if receipt.state == "done" and message.kind == "request":
            finish.mark_answered(store, message)


def _follow_job(store: Store, machine: str, job: Message, receipt: protocol.Receipt) -> None:
    """An outcome crosses ahead of its receipt, so a job that ends here had none to send."""
    note = marked(machine, receipt.note)
    why = note or f"it ended on {machine}"
    if receipt.state == "new":
        states.put_back(store, job.id, job.lane, note)
    elif receipt.state in ("failed", "cancelled", "expired"):
        finish.fail(store, job, why, status=receipt.state)
    elif receipt.state == "done" and (note or not receipt.holder):  # The person there said so.
        finish.overrule(store, registry.get(store, SYSTEM), job, "done", why)
    elif receipt.holder:
        holder = remote.stand_in(store, receipt.holder, machine)
        if job.status == "new" or job.holder != holder.agent_id:
            states.hold_remotely(store, job.id, holder)
        if receipt.state == "done":
            finish.ack(store, holder, {job.id: None}, failed=False)


def _note_if_too_late(
    store: Store, machine: str, message: Message, receipt: protocol.Receipt
) -> None:
    if not receipt.is_read or message.status in ("done", receipt.state):
        return
    note = message.note
    if receipt.state in ("done", "failed"):
        fate = receipt.state if message.is_job else "read"
        note = f"{note}, but it was {fate} on {machine} before word of that arrived"
    store.run(SQL["too_late"], id=message.id, note=note, now=store.now)
