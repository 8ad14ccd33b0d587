"""Turns drafts into messages: all of them, or none."""

from __future__ import annotations

from bus.errors import BusError, UsageError
from bus.mail import addressing, agents, endings, post, settle

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.mail.model import Agent, Draft
    from bus.store.database import Store


def send(store: Store, sender: Agent, drafts: list[Draft]) -> list[int]:
    """Returns an id for each copy. An error carries its draft's index as `error.draft`."""
    audiences: dict[tuple[str | None, ...], list[Agent]] = {}
    ids = []
    for index, draft in enumerate(drafts):
        try:
            post.check(draft)
            targets = [draft.to] if isinstance(draft.to, str) else draft.to or []
            address = (draft.queue, *targets)
            if address not in audiences:
                audiences[address] = _audience(store, sender, targets, draft.queue)
            if draft.queue and draft.kind not in (None, "delegate"):
                raise UsageError("all that a queue holds is jobs; leave out --kind")
            ids += [_copy(store, sender, recipient, draft) for recipient in audiences[address]]
        except BusError as error:
            error.draft = index
            raise
    for recipient in {a.agent_id: a for found in audiences.values() for a in found}.values():
        post.check_room(store, recipient)
    return ids


def _audience(store: Store, sender: Agent, targets: list[str], queue: str | None) -> list[Agent]:
    if bool(targets) == (queue is not None):
        raise UsageError("say where it goes, with either --to NAME or --queue NAME")
    if queue is None:
        recipients = addressing.recipients(store, sender, targets)
        for recipient in recipients:
            settle.is_alive(store, recipient)
        return recipients
    mailbox = agents.queue(store, addressing.queue_id(store, queue))
    agents.note_if_empty(store, mailbox)
    return [mailbox]


def _copy(store: Store, sender: Agent, recipient: Agent, draft: Draft) -> int:
    if sent := post.already_sent(store, sender.agent_id, recipient, draft):
        return sent
    about = None if draft.reply_to is None else post.get(store, draft.reply_to)
    if about and about.from_agent == recipient.agent_id:
        # Without a kind, a word about a job is a progress report, not its end.
        is_answer = draft.kind is None and about.kind == "request"
        if (draft.kind == "reply" or is_answer) and endings.is_for(about, sender):
            return endings.reply(store, sender, about, draft)
    return post.put(store, sender.agent_id, recipient, draft, about=about)
