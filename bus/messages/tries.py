"""Takes a claimed message from its holder, and offers it again or fails it."""

from __future__ import annotations

from bus import text
from bus.agents import registry
from bus.agents.model import HUMAN
from bus.messages import candidates, children, delivery, finish, states, storage
from bus.messages.model import Message

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.kinds import Remedy
    from bus.store.database import Store

MOST_UNCONFIRMED = 3
"""Deliveries or nudges with no result, after which a message stops waking its recipient."""


def put_back_free(store: Store, message: Message, why: str) -> None:
    """Offers a claimed message again, without counting the delivery against it."""
    storage.signal_unread(store, registry.get(store, message.to_agent), message.lane)
    states.put_back(store, message.id, message.lane, why, is_free=True)


def put_back(
    store: Store, message: Message, why: str, fix: str | None = None, *, is_seen: bool = False
) -> None:
    """Offers a claimed message again, unless it has had its tries.

    A job that was only assigned spends none, unless it is to count as `is_seen`.
    """
    if message.state == "assigned" and not is_seen:  # No agent has seen it.
        return put_back_free(store, message, why)
    # A job's sender is waiting for an outcome, so a job fails where mail would go quiet.
    if message.is_job and message.deliveries >= message.tries:
        why += f", after {text.count(message.deliveries, 'attempt')}"
        return end_try(store, message, "fail", why)
    recipient, lane = registry.get(store, message.to_agent), message.lane
    is_never_seen = message.is_unconfirmed and message.deliveries >= MOST_UNCONFIRMED
    if is_never_seen and not message.is_job and lane != delivery.QUIET:
        lane = delivery.QUIET
        words = (
            f"#{message.id} was delivered to {recipient.name} {message.deliveries} times with no "
            "sign that its model saw it, so it no longer wakes that agent. It comes again with the "
            f"next prompt. {fix or 'Check for another hook that blocks prompts.'}"
        )
        storage.send_notice(store, HUMAN, words, about=message)
    storage.signal_unread(store, recipient, lane)
    return states.put_back(store, message.id, lane, why)


def take_back(store: Store, job: Message, remedy: Remedy, why: str) -> None:
    """Ends a try as the job's rules say. A child's supervisor does so itself, with its report."""
    child = children.if_working_on(store, job, job.holder)
    if child and children.is_supervised(store, child.agent_id):
        children.update(store, job.id, given_up=why)
        candidates.remove(store, job.id)
        states.submit(store, job.id, child.agent_id)
        states.set_deadline(store, job.id, None)
    else:
        end_try(store, job, remedy, why)


def end_try(store: Store, job: Message, remedy: Remedy, why: str) -> None:
    """Offers the job again, fails it or leaves it with its holder, as `remedy` says."""
    if remedy == "put_back":
        put_back(store, job, why)
    elif remedy == "fail":
        holder = registry.find(store, job.holder or "")
        finish.fail(store, job, why, last_words=holder.last_words if holder else None)
