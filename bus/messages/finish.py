"""How messages end: replies, acks, failures and cancellations, and a job's one outcome."""

from __future__ import annotations

from bus.agents.model import HUMAN, SYSTEM, Agent

from bus import text
from bus.agents import registry
from bus.errors import RefusedError
from bus.messages import delivery, storage
from bus.messages.model import Draft, Message
from bus.store.database import array, queries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.store.database import Store

SQL = queries(__file__)

_TOO_MANY_OUTCOMES = 20


# Stock words that quote an id. `bus link` writes them again, with the id on the reader's machine.


def failure_report(job_id: int | str, status: str, why: str | None, *, is_queued: bool) -> str:
    hint = f" `bus retry {job_id}` offers it again." if is_queued else ""
    return f"Job #{job_id} {status}: {why}.{hint}"


def empty_report(job_id: int | str, status: str) -> str:
    return f"Job #{job_id} {status}, with no report."


def failure_subject(message_id: int | str) -> str:
    return f"failed: #{message_id}"


def end(
    store: Store,
    messages: list[Message],
    status: str,
    *,
    reader: Agent | None = None,
    note: str | None = None,
) -> int:
    """Returns how many were still open. The caller mails the outcomes."""
    for message in messages:
        store.notify(message.to_agent)
    return store.run(
        "endings.end",
        ids=array(message.id for message in messages),
        status=status,
        reader=reader and reader.agent_id,
        note=note,
        now=store.now,
    )


def _mail_outcome(store: Store, job: Message, status: str, author: str, draft: Draft) -> int:
    """The schema refuses a second outcome for one job."""
    sender = registry.get(store, job.from_agent)
    body = draft.body
    for worktree, branch in store.rows("endings.workplace", job=job.id):
        body += f"\n\n(The work is on branch {branch}, in {worktree}.)"
    outcome = Draft(body=body, subject=draft.subject, key=draft.key, kind="reply")
    return storage.insert(
        store, author, sender, outcome, about=job, lane=delivery.OUTCOME, outcome=status
    )


def fail(
    store: Store, job: Message, why: str, *, status: str = "failed", last_words: str | None = None
) -> bool:
    """Ends a job that its holder did not end. False if it had ended already."""
    if not end(store, [job], status, note=why):
        return False
    body = failure_report(job.id, status, why, is_queued=bool(job.queue))
    if last_words:
        body += f"\n\nLast words of {job.holder_name or job.to_name}:\n{last_words}"
    _mail_outcome(store, job, status, SYSTEM, Draft(body=body, subject=job.subject))
    return True


def expire(store: Store, messages: list[Message]) -> None:
    why = "its time to live ran out before it was read"
    is_mass = sum(message.queue is not None for message in messages) > _TOO_MANY_OUTCOMES
    end(store, [m for m in messages if (m.queue and is_mass) or not m.is_job], "expired", note=why)
    for job in messages:
        if job.queue and is_mass:
            _tell_sender_once(store, job, "expired", why)
        elif job.is_job:
            fail(store, job, why, status="expired")


def _tell_sender_once(store: Store, job: Message, status: str, why: str) -> None:
    """A whole queue can end at a stroke, which must not fill its sender's mailbox."""
    words = f"Job #{job.id} in queue {job.queue} is {status}: {why}. See `bus jobs` for others."
    once = f"{status} {job.queue} {store.now // 60_000}"
    storage.send_notice(store, job.from_agent, words, about=job, lane=delivery.OUTCOME, once=once)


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
    elif message.is_parked:
        cause, step = "is parked on the board", "leave it until it is started there, or cancel it"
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
    """Answers the original's sender. For a job, the answer is its outcome."""
    if not is_for(original, author):
        raise RefusedError(
            f"#{original.id} was sent to {original.to_name}, not to {author.name}; "
            f"use `bus send --to NAME --reply-to {original.id}` to add to it"
        )
    sender = registry.get(store, original.from_agent)
    if sender.kind == "system" and not original.is_job:
        raise RefusedError(f"#{original.id} is from {sender.name}, which reads no mail; leave it")
    status = "failed" if failed else "done"
    if original.is_job and (original.queue or original.status != "new"):
        require_holder(original, author, token)
    was_awaited = original.is_open
    end(store, [original], status, reader=author, note=text.line(draft.body) if failed else None)
    store.run("endings.answered", id=original.id, now=store.now)
    if original.is_job:
        return _mail_outcome(store, original, status, author.agent_id, draft)
    subject = draft.subject or (failure_subject(original.id) if failed else None)
    answer = draft.but(kind="reply", subject=subject)
    lane = delivery.ANSWER if was_awaited and original.kind == "request" else None
    reply_id = storage.insert(store, author.agent_id, sender, answer, about=original, lane=lane)
    storage.check_room(store, sender)
    return reply_id


def ack(store: Store, holder: Agent, claims: dict[int, str | None], *, failed: bool) -> None:
    """Finishes what the holder has claimed, given as ids with their tokens. Safe to repeat."""
    status = "failed" if failed else "done"
    found = {m.id: m for m in storage.get_all(store, [n for n in claims if 0 < n < 1 << 63])}
    ending = []
    for message_id, token in claims.items():
        message = found.get(message_id) or storage.get(store, message_id)
        is_same_claim = message.holder == holder.agent_id and token in (None, message.token)
        if not (is_same_claim and message.status == status and message.read_at):
            require_holder(message, holder, token)
            ending.append(message)
    why = f"{holder.name} marked it as failed" if failed else None
    end(store, ending, status, reader=holder, note=why)
    for job in ending:
        if job.is_job and (failed or not job.queue):
            words = Draft(body=empty_report(job.id, status), subject=job.subject)
            _mail_outcome(store, job, status, holder.agent_id, words)


def cancel(store: Store, caller: Agent, message: Message) -> None:
    if not message.queue and caller.agent_id not in (message.from_agent, HUMAN):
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
    if message.status != "new" and not message.is_parked:
        tell_holder_to_stop(store, message, why)


def cancel_waiting(store: Store, caller: Agent, queue: str, ids: list[int]) -> None:
    """All of a queue's jobs that nobody holds, at a stroke, since they can be very many."""
    why = f"{caller.name} cancelled it"
    for job in storage.get_all(store, store.column(SQL["one_from_each_sender"], queue=queue)):
        if job.from_agent != caller.agent_id:
            _tell_sender_once(store, job, "cancelled", why)
    store.run(
        "endings.end", ids=array(ids), status="cancelled", reader=None, note=why, now=store.now
    )
    store.notify(queue)


def overrule(store: Store, caller: Agent, message: Message, status: str, why: str) -> None:
    """Ends it over its holder's head. A job's sender is told, unless that is the caller."""
    if message.is_job and not message.queue and caller.agent_id != message.from_agent:
        fail(store, message, why, status=status)
    else:
        end(store, [message], status, note=why)
        if message.queue and caller.agent_id != message.from_agent:
            _tell_sender_once(store, message, status, why)


def tell_holder_to_stop(store: Store, message: Message, why: str) -> None:
    holder = registry.find(store, message.holder or message.to_agent)
    if holder and holder.is_live and (holder.is_session or not message.queue):
        store.run(SQL["withdraw_start"], holder=holder.agent_id, job=message.id, now=store.now)
        words = f"Stop work on #{message.id}: {why}. No reply is needed."
        # An idle agent is working on nothing, so this is not worth a wake.
        is_idle = holder.is_session and holder.activity == "idle" and not message.is_job
        storage.send_notice(
            store,
            holder.agent_id,
            words,
            about=message,
            lane=delivery.QUIET if is_idle else delivery.HIGH,
        )


def withdraw_stop(store: Store, holder: Agent, job: int) -> None:
    """For a worker that is handed a job again before it has read that it should stop."""
    store.run(SQL["withdraw_stop"], holder=holder.agent_id, job=job, now=store.now)


def retry(store: Store, job: Message) -> int:
    """Makes a new job in place of one that did not succeed. Safe to repeat."""
    if not job.is_job or job.is_unfinished or job.status == "done":
        raise RefusedError(
            f"#{job.id} is a {job.status} {'job' if job.is_job else job.kind}; "
            "only a job that failed, expired or was cancelled can be retried"
        )
    if store.value("endings.is_child_job", job=job.id):
        raise RefusedError(f"#{job.id} was a child's brief; start another with `bus delegate`")
    if job.retried_as:
        again = storage.get(store, job.retried_as)
        if not again.is_unfinished and again.status != "done":
            raise RefusedError(
                f"#{job.id} was retried as #{again.id}, now {again.status}; retry that one"
            )
        return again.id
    recipient = registry.get(store, job.to_agent)
    registry.note_if_empty(store, recipient)
    draft = Draft(
        body=job.body,
        subject=job.subject,
        kind="delegate",
        priority=job.priority,
        tries=job.tries,
        timeout=job.timeout and job.timeout / 1000,
    )
    retried = storage.insert(store, job.from_agent, recipient, draft, about=job)
    store.run(SQL["retried"], id=job.id, retry=retried)
    storage.check_room(store, recipient)
    return retried
