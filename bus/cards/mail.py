"""The person's answers and cancellations, which apply only to a message as it was shown."""

from bus.agents import registry
from bus.agents.model import HUMAN
from bus.errors import RefusedError
from bus.messages import finish, recovery, storage
from bus.messages.model import Draft, Message
from bus.store.database import Store


def state_of(message: Message) -> str:
    """Returns the status, in the words that a person would use for this kind of message."""
    if message.is_held_back:
        return "waiting" if message.state == "waiting" else "held"
    if message.status == "claimed":
        if message.is_job:
            return "parked" if message.is_parked else "in progress"
        return "delivered"
    if message.status == "done" and not message.is_job:
        return "open" if message.is_open else "answered" if message.answered_at else "read"
    return "unread" if message.status == "new" else message.status


def is_owed(message: Message) -> bool:
    """Whether it is a question or a job that waits for the person's answer."""
    is_asked = message.to_agent == HUMAN and message.kind in ("request", "delegate")
    return is_asked and message.is_open and not (message.is_parked or message.is_held_back)


def answer(store: Store, asked: Message, draft: Draft, *, failed: bool) -> int:
    """Answers a question or ends a job, if that is still owed. Returns the answer's id."""
    draft = draft.but(reply_to=asked.id)
    storage.check(draft)
    asker = registry.get(store, asked.from_agent)
    if sent := storage.already_sent(store, HUMAN, asker, draft):
        return sent
    if not is_owed(asked):
        raise RefusedError(
            f"#{asked.id} is {state_of(asked)} and awaits no answer from you, so nothing was sent; "
            "write a note instead"
        )
    recovery.check_alive(store, asker)
    return finish.reply(store, registry.get(store, HUMAN), asked, draft, failed=failed)


def cancel(store: Store, message: Message, seen: str) -> None:
    if (state := state_of(message)) not in (seen, "cancelled"):
        raise RefusedError(f"#{message.id} is now {state}, so nothing was done; look again")
    finish.cancel(store, registry.get(store, HUMAN), message)
