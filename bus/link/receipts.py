"""Applies a change in a remote copy to the linked message here.

The sender's own bus decides how its message ended: the first ending that it commits stands.
A receipt that comes after that changes only the message's note.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from bus.agents import registry, remote
from bus.agents.model import SYSTEM
from bus.fast.record import Record
from bus.kinds import Ending
from bus.messages import delivery, finish, states, storage
from bus.messages.model import Draft, Message
from bus.store.database import Store, queries

if TYPE_CHECKING:  # Loading pydantic would make `bus link forget` several times slower.
    from bus.link import protocol

SQL = queries(__file__)


class LinkedMessage(Record):
    """A row of the table `crossings`."""

    message: int
    machine: str
    origin: int | None


def find_linked(store: Store, machine: str, message_id: int | None) -> LinkedMessage | None:
    return store.one(LinkedMessage, SQL["linked"], machine=machine, message=message_id)


def link(store: Store, machine: str, message_id: int, origin: int | None) -> None:
    """Records a linked message. For one that came from that machine, `origin` is its id there."""
    store.run(SQL["link"], message=message_id, machine=machine, origin=origin)


def sent_to(store: Store, machine: str, message_id: int | None) -> Message | None:
    """Returns the message if it was sent to that machine, which may change no others."""
    found = find_linked(store, machine, message_id)
    return storage.get(store, found.message) if found and found.origin is None else None


def with_source(machine: str, note: str | None) -> str | None:
    """Adds the machine's name to its note, which would otherwise read as bus's own words."""
    return note and f"on {machine}, {note}"


def bounce(store: Store, message: Message, why: str) -> None:
    """Fails an open message and tells its sender."""
    states.end(store, [message.id], "failed", note=why)
    sender = registry.find(store, message.from_agent)
    if sender and sender.kind != "system" and not message.is_job:
        lane = delivery.ANSWER if message.kind == "request" else delivery.HIGH
        words = f"#{message.id} to {message.to_name} failed: {why}."
        # As a reply, so that `wait` shows it.
        storage.insert(
            store, SYSTEM, sender, Draft(body=words, kind="reply"), about=message, lane=lane
        )


def withdraw(store: Store, copy: Message, why: str, *, is_expired: bool = False) -> None:
    """Ends a message that came from another machine, as it has ended for its sender."""
    if not copy.is_open:
        return
    status: Ending = "expired" if is_expired and copy.status == "new" else "cancelled"
    states.end(store, [copy.id], status, note=why, tells=False)
    finish.tell_holder_to_stop(store, copy, why)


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
        _apply_to_job(store, machine, message, receipt)
    elif receipt.state not in ("new", "claimed"):
        status: Ending = "done" if receipt.state == "read" else receipt.state
        reader = registry.get(store, message.to_agent) if receipt.is_read else None
        states.end(
            store, [message.id], status, reader=reader, note=with_source(machine, receipt.note)
        )
        if receipt.state == "done" and message.kind == "request":
            finish.mark_answered(store, message)


def _apply_to_job(store: Store, machine: str, job: Message, receipt: protocol.Receipt) -> None:
    """Applies a receipt to an open job. Any outcome would have come first, and ended it."""
    note = with_source(machine, receipt.note)
    why = note or f"it ended on {machine}"
    if receipt.state == "new":
        states.put_back(store, job.id, job.lane, note)
    elif receipt.state in ("failed", "cancelled", "expired"):
        finish.fail(store, job, why, status=receipt.state)
    elif receipt.state == "done" and (note or not receipt.holder):  # The person there said so.
        finish.overrule(store, registry.get(store, SYSTEM), job, "done", why)
    elif receipt.holder:
        holder = remote.mailbox_for(store, receipt.holder, machine)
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
