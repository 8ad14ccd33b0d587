"""The ways in which people and agents end a message: reply, ack, fail and cancel."""

from __future__ import annotations

import os

from bus import text
from bus.agents import registry
from bus.agents.model import HUMAN
from bus.errors import RefusedError
from bus.fast import json
from bus.messages import (
    candidates,
    children,
    delivery,
    job_rules,
    outcomes,
    places,
    questions,
    reports,
    states,
    storage,
)
from bus.messages.model import Draft
from bus.store.database import array, queries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.agents.model import Agent
    from bus.kinds import Ending
    from bus.messages.model import Message
    from bus.store.database import Store

SQL = queries(__file__)


def fail(
    store: Store,
    job: Message,
    why: str,
    *,
    status: Ending = "failed",
    last_words: str | None = None,
) -> None:
    """Ends a job that its holder did not end, and tells its sender."""
    states.end(store, [job.id], status, note=why, last_words=last_words)


def expire(store: Store, messages: list[Message]) -> None:
    why = "its time to live ran out before it was read"
    states.end(store, [message.id for message in messages], "expired", note=why)


def is_for(message: Message, agent: Agent) -> bool:
    return message.to_agent == agent.agent_id or message.queue is not None


def require_holder(message: Message, agent: Agent, token: str | None) -> None:
    """Refuses a report from anyone but the holder of the present claim."""
    is_same_claim = message.holder == agent.agent_id and token in (None, message.token)
    if message.status == "claimed" and is_same_claim and not message.is_parked:
        return
    because = f" ({message.note})" if message.note else ""
    if not message.is_unfinished:
        cause, step = f"is already {message.status}{because}", f"see `bus show {message.id}`"
    elif message.is_parked and f"{message.note}".startswith("it asks"):
        cause, step = f"waits for an answer{because}", "answer that"
    elif message.is_parked:
        cause, step = "is parked on the board", "leave it until it is started there, or cancel it"
    elif message.is_held_back:
        cause, step = "is not offered yet", f"see what it waits for with `bus show {message.id}`"
    elif message.status == "new":
        cause, step = f"is not claimed{because}", "take it with `bus claim` first"
    elif message.holder == agent.agent_id:
        cause, step = f"is held under another token{because}", "leave it to that claim"
    else:
        cause, step = f"is held by {message.holder_name}{because}", "leave it to them"
    raise RefusedError(f"#{message.id} {cause}; {step}")


def reply(
    store: Store,
    author: Agent,
    original: Message,
    draft: Draft,
    *,
    failed: bool = False,
    token: str | None = None,
) -> int:
    """Answers the original's sender, and returns the answer's id. For a job, that ends it.

    A child's answer is only submitted to its supervisor, and then the job's id is returned.
    """
    if not is_for(original, author):
        raise RefusedError(
            f"#{original.id} was sent to {original.to_name}, not to {author.name}; "
            f"use `bus send --to NAME --reply-to {original.id}` to add to it"
        )
    sender = registry.get(store, original.from_agent)
    if sender.kind == "system" and not original.is_job:
        raise RefusedError(f"#{original.id} is from {sender.name}, which reads no mail; leave it")
    if author.agent_id == HUMAN:
        places.note_an_answer(store)
    is_claimable = original.status != "new" or job_rules.is_shared(store, original)
    if original.is_held_back or (original.is_job and is_claimable):
        require_holder(original, author, token)
    if _submit(store, original, author, draft, failed=failed):
        return original.id
    return _answer(store, author, original, draft, failed=failed)


def _submit(store: Store, job: Message, author: Agent, draft: Draft, *, failed: bool) -> bool:
    """Leaves the answer with the job's supervisor. Returns False if it has none."""
    if not (child := children.if_working_on(store, job, author.agent_id)):
        return False
    if child.given_up:
        raise RefusedError(f"#{job.id} is no longer yours ({child.given_up}); stop work on it")
    fields = {"body": draft.body, "subject": draft.subject, "key": draft.key, "failed": failed}
    if secret := os.environ.get(children.SEAL):
        fields["seal"] = children.seal(secret, draft.body, failed=failed)
    children.update(store, job.id, submission=json.dumps(fields))
    reports.add_reply(store, job.id, draft.body)
    candidates.remove(store, job.id)
    states.submit(store, job.id, author.agent_id)
    return True


def accept(store: Store, job: Message, child: Agent, submission: children.Submission) -> None:
    """Ends a job with the answer that its child submitted."""
    draft = Draft(body=submission.body, subject=submission.subject, key=submission.key)
    _answer(store, child, job, draft, failed=submission.failed)


def _answer(store: Store, author: Agent, original: Message, draft: Draft, *, failed: bool) -> int:
    status: Ending = "failed" if failed else "done"
    sender = registry.get(store, original.from_agent)
    note = text.line(draft.body) if failed else None
    states.end(store, [original.id], status, reader=author, note=note, tells=False)
    mark_answered(store, original)
    if original.is_job:
        return outcomes.send(store, original, status, author.agent_id, draft)
    answer = draft.but(kind="reply", origin=storage.origin_of_answers(store, original))
    if failed and not draft.subject:
        answer.subject = f"failed: #{outcomes.id_for_sender(store, original)}"
    lane = delivery.ANSWER if original.is_open and original.kind == "request" else None
    reply_id = replace_and_insert(store, author.agent_id, sender, answer, about=original, lane=lane)
    storage.check_room(store, sender)
    if original.kind == "request":
        questions.offer_answered_jobs(store)
    return reply_id


def mark_answered(store: Store, message: Message) -> None:
    store.run(SQL["answered"], id=message.id, now=store.now)


def ack(store: Store, holder: Agent, claims: dict[int, str | None], *, failed: bool) -> None:
    """Finishes what the holder has claimed, given as ids with their tokens. Safe to repeat."""
    status: Ending = "failed" if failed else "done"
    found = {m.id: m for m in storage.get_all(store, claims)}
    ending = []
    for message_id, token in claims.items():
        message = found.get(message_id) or storage.get(store, message_id)
        is_same_claim = message.holder == holder.agent_id and token in (None, message.token)
        if not (is_same_claim and message.status == status and message.read_at):
            require_holder(message, holder, token)
            if not (
                message.report_json
                and _submit(
                    store, message, holder, outcomes.for_ack(store, message, status), failed=failed
                )
            ):
                ending.append(message)
    why = f"{holder.name} marked it as failed" if failed else None
    states.end(
        store, [message.id for message in ending], status, reader=holder, note=why, tells=False
    )
    for job in ending:
        if job.is_job and (failed or not job_rules.is_shared(store, job)):
            outcomes.send(store, job, status, holder.agent_id, outcomes.for_ack(store, job, status))


def cancel(store: Store, caller: Agent, message: Message) -> None:
    is_own = caller.agent_id in (message.from_agent, HUMAN)
    if not (is_own or job_rules.is_shared(store, message)):
        raise RefusedError(
            f"#{message.id} is {message.from_name}'s to cancel; "
            f"to turn it down, use `bus reply {message.id} --fail REASON`"
        )
    if message.status == "cancelled":
        return
    if not message.is_open:
        state = "read" if message.status == "done" and not message.is_job else message.status
        raise RefusedError(f"#{message.id} is already {state}; send a new message instead")
    why = f"{caller.name} cancelled it"
    overrule(store, caller, message, "cancelled", why)
    tell_holder_to_stop(store, message, why)


def cancel_waiting(store: Store, caller: Agent, ids: list[int]) -> None:
    """Cancels a queue's unheld jobs in one statement, since there can be very many."""
    why = f"{caller.name} cancelled it"
    for job in storage.get_all(store, store.column(SQL["one_from_each_sender"], ids=array(ids))):
        if job.from_agent != caller.agent_id:
            outcomes.send_one_for_many(store, job, "cancelled", why)
    states.end(store, ids, "cancelled", note=why, tells=False)


def overrule(store: Store, caller: Agent, message: Message, status: Ending, why: str) -> None:
    """Ends a message that another may hold. Tells a job's sender, unless that is the caller."""
    candidate = message.state == "checking" and candidates.of(store, message.id)
    if candidate and candidate.state == "landing":
        raise RefusedError(f"it is too late, as #{message.id} is landing; then `bus reject` it")
    child = children.of_job(store, message.id) if status == "done" else None
    if child and child.done_when == "checked":
        reports.update(store, message.id, check={"passed": False, "rounds": 0, "unchecked": True})
    is_news = message.is_job and caller.agent_id != message.from_agent
    is_shared = is_news and job_rules.is_shared(store, message)
    states.end(store, [message.id], status, note=why, tells=is_news and not is_shared)
    if is_shared:
        outcomes.send_one_for_many(store, message, status, why)


def tell_holder_to_stop(store: Store, message: Message, why: str) -> None:
    """Tells whoever had the message, given as it was before it was taken from them."""
    # A script may still be at work on a job of its own that has been offered to it again.
    has_had_it = message.is_job and message.claimed_at and not job_rules.is_shared(store, message)
    if message.is_parked or (message.status == "new" and not has_had_it):
        return
    holder = registry.find(store, message.holder or message.to_agent)
    # A script that works on a queue reads no mail. It finds out when its ack is refused.
    if holder and holder.is_live and (holder.is_session or not job_rules.is_shared(store, message)):
        unread = store.column(SQL["start_notices"], holder=holder.agent_id, job=message.id)
        states.end(store, unread, "cancelled", note="the job was taken back")
        words = f"Stop work on #{message.id}: {why}. No reply is needed."
        # An idle agent is working on nothing, so this is not worth a wake.
        is_idle = holder.is_session and holder.activity == "idle" and not message.is_job
        lane = delivery.QUIET if is_idle else delivery.HIGH
        storage.send_notice(store, holder.agent_id, words, about=message, lane=lane)


def withdraw_stop(store: Store, holder: Agent, job: int) -> None:
    """Cancels unread notices about a job, such as to stop it, as it is handed to them again."""
    unread = store.column(SQL["stop_notices"], holder=holder.agent_id, job=job)
    states.end(store, unread, "cancelled", note="the job was handed back")


def withdraw_labelled(
    store: Store, sender: str, recipient: Agent, latest: str, project: str | None = None
) -> None:
    """Cancels the sender's unread mail to this recipient that has this `latest` label."""
    ends = {"sender": sender, "recipient": recipient.agent_id, "project": project or ""}
    if older := store.column(SQL["labelled"], latest=latest, **ends):
        states.end(store, older, "cancelled", note="replaced by a later message", tells=False)


def replace_and_insert(
    store: Store,
    sender: str,
    recipient: Agent,
    draft: Draft,
    *,
    about: Message | None = None,
    lane: int | None = None,
) -> int:
    """As `storage.insert`, after withdrawing what the draft's `latest` label replaces."""
    if draft.latest:
        withdraw_labelled(store, sender, recipient, draft.latest, draft.project)
    return storage.insert(store, sender, recipient, draft, about=about, lane=lane)
