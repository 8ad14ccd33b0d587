"""Turns drafts into messages: all of them, or none."""

from __future__ import annotations

from bus.agents import registry
from bus.errors import BusError, UsageError
from bus.messages import addressing, finish, recovery, storage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.agents.model import Agent
    from bus.messages.model import Draft
    from bus.store.database import Store


def send(store: Store, sender: Agent, drafts: list[Draft]) -> list[int]:
    """Returns an id for each copy. An error carries its draft's index as `error.draft`."""
    resolved: dict[tuple[str | None, ...], list[Agent]] = {}
    ids = []
    for index, draft in enumerate(drafts):
        try:
            storage.check(draft)
            targets = [draft.to] if isinstance(draft.to, str) else draft.to or []
            address = (draft.queue, *targets)
            if address not in resolved:
                resolved[address] = _recipients(store, sender, targets, draft.queue)
            if draft.queue and draft.kind not in (None, "delegate"):
                raise UsageError("all that a queue holds is jobs; leave out --kind")
            ids += [_copy(store, sender, recipient, draft) for recipient in resolved[address]]
        except BusError as error:
            error.draft = index
            raise
    for recipient in {a.agent_id: a for found in resolved.values() for a in found}.values():
        storage.check_room(store, recipient)
    return ids


def _recipients(store: Store, sender: Agent, targets: list[str], queue: str | None) -> list[Agent]:
    if bool(targets) == (queue is not None):
        raise UsageError("say where it goes, with either --to NAME or --queue NAME")
    if queue is None:
        recipients = addressing.recipients(store, sender, targets)
        for recipient in recipients:
            recovery.check_alive(store, recipient)
        return recipients
    mailbox = registry.queue(store, addressing.queue_id(store, queue))
    registry.note_if_empty(store, mailbox)
    return [mailbox]


def _copy(store: Store, sender: Agent, recipient: Agent, draft: Draft) -> int:
    if sent := storage.already_sent(store, sender.agent_id, recipient, draft):
        return sent
    about = None if draft.reply_to is None else storage.get(store, draft.reply_to)
    if about and about.from_agent == recipient.agent_id:
        # Without a kind, a word about a job is a progress report, not its end.
        is_answer = draft.kind is None and about.kind == "request"
        if (draft.kind == "reply" or is_answer) and finish.is_for(about, sender):
            return finish.reply(store, sender, about, draft)
    return finish.replace_and_insert(store, sender.agent_id, recipient, draft, about=about)
