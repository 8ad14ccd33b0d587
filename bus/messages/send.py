"""Turns drafts into messages: all of them, or none."""

from __future__ import annotations

from bus.agents import registry
from bus.agents.model import HUMAN
from bus.errors import BusError, UsageError
from bus.messages import addressing, finish, places, questions, recovery, storage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.agents.model import Agent
    from bus.messages.model import Draft
    from bus.store.database import Store


def send(store: Store, sender: Agent, drafts: list[Draft]) -> list[int]:
    """Returns an id for each copy. An error carries its draft's index as `error.draft`."""
    resolved: dict[tuple[str | None, ...], list[Agent]] = {}
    ids: list[list[int]] = [[] for _ in drafts]
    index = 0
    try:
        for index, draft in enumerate(drafts):  # noqa: B007
            storage.check(draft)
        for index, earlier in _in_order(drafts):
            if (draft := drafts[index]).after:
                given = [item for item in draft.after if isinstance(item, int)]
                draft = draft.but(after=given + [job for line in earlier for job in ids[line]])
            targets = [draft.to] if isinstance(draft.to, str) else draft.to or []
            address = (draft.project, draft.queue, *targets)
            if address not in resolved:
                resolved[address] = _recipients(store, sender, targets, draft)
            if draft.queue and draft.kind not in (None, "delegate"):
                raise UsageError("all that a queue holds is jobs; leave out --kind")
            ids[index] = [_copy(store, sender, recipient, draft) for recipient in resolved[address]]
    except BusError as error:
        error.draft = index if error.draft is None else error.draft
        raise
    recipients = [*{a.agent_id: a for found in resolved.values() for a in found}.values()]
    for recipient in recipients:
        storage.check_room(store, recipient)
    sent = [copy for copies in ids for copy in copies]
    if any(each.is_session and not each.is_live for each in recipients):
        if sender.agent_id == HUMAN and questions.answered_jobs(store):
            places.note_an_answer(store)
        questions.offer_answered_jobs(store)
    may_be_held = any(each.never_asks or each.kind == "queue" for each in recipients)
    if may_be_held and drafts[0].origin:
        from bus.messages import holds

        holds.screen_sent(store, sent, recipients)
    return sent


def _in_order(drafts: list[Draft]) -> list[tuple[int, list[int]]]:
    if not any(draft.after for draft in drafts):
        return [(index, []) for index in range(len(drafts))]
    from bus.messages import plans

    return plans.in_order(drafts)


def _recipients(store: Store, sender: Agent, targets: list[str], draft: Draft) -> list[Agent]:
    queue = draft.queue
    if bool(targets) == (queue is not None):
        raise UsageError("say where it goes, with either --to NAME or --queue NAME")
    if queue is None:
        recipients = addressing.recipients(store, sender, targets, draft.project)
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
    if not draft.after:
        return finish.replace_and_insert(store, sender.agent_id, recipient, draft, about=about)
    if recipient.is_remote:
        raise UsageError(
            f"--after does not reach {recipient.name} on another machine; send the plan there"
        )
    from bus.messages import plans

    named = [storage.get(store, int(job), bare=True) for job in draft.after]
    needs = plans.latest_tries(store, named, bare=True)
    draft = draft.but(after=[need.id for need in needs])
    job = finish.replace_and_insert(store, sender.agent_id, recipient, draft, about=about)
    # Its label may just have withdrawn one of them.
    plans.make_wait(
        store, job, storage.get_all(store, [n.id for n in needs]) if draft.latest else needs
    )
    return job
