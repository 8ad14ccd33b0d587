"""Tells a job's sender how the job ended. The schema allows one outcome for each job."""

from __future__ import annotations

from bus.agents import registry
from bus.agents.model import SYSTEM
from bus.messages import children, delivery, job_rules, storage
from bus.messages.model import Draft

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.agents.model import Agent
    from bus.kinds import Ending
    from bus.messages.model import Message
    from bus.store.database import Store

MOST_TOLD_SINGLY = 20
"""When more than this many messages fail at once, one notice stands for them all."""


def send(store: Store, job: Message, status: Ending, author: str, draft: Draft) -> int:
    body = draft.body
    if (child := children.of_job(store, job.id)) and child.worktree:
        body += f"\n\n(The work is on branch {child.branch}, in {child.worktree}.)"
    outcome = Draft(body=body, subject=draft.subject, key=draft.key, kind="reply")
    sender = registry.get(store, job.from_agent)
    return storage.insert(
        store, author, sender, outcome, about=job, lane=delivery.OUTCOME, outcome=status
    )


def send_failure(
    store: Store, job: Message, status: Ending, why: str, last_words: str | None
) -> None:
    """Sends bus's own outcome, for a job that its holder did not end."""
    number = id_for_sender(store, job)
    body = f"Job #{number} {status}: {why}."
    if job_rules.of(store, job).is_shared:
        body += f" `bus retry {number}` offers it again."
    if last_words:
        body += f"\n\nLast words of {job.holder_name or job.to_name}:\n{last_words}"
    send(store, job, status, SYSTEM, Draft(body=body, subject=job.subject))


def send_for_ack(store: Store, job: Message, status: Ending, holder: Agent) -> None:
    body = f"Job #{id_for_sender(store, job)} {status}, with no report."
    send(store, job, status, holder.agent_id, Draft(body=body, subject=job.subject))


def send_one_for_many(store: Store, job: Message, status: Ending, why: str) -> None:
    """Sends at most one notice a minute, so that a whole queue's end fills no mailbox."""
    words = f"Job #{job.id} in queue {job.queue} is {status}: {why}. See `bus jobs` for others."
    once = f"{status} {job.queue} {store.now // 60_000}"
    storage.send_notice(store, job.from_agent, words, about=job, lane=delivery.OUTCOME, once=once)


def id_for_sender(store: Store, message: Message) -> int | str:
    """Returns the id by which its sender knows it, which differs on another machine."""
    if "@" not in message.from_agent:
        return message.id
    from bus.agents import remote

    return remote.id_there(store, message.id)
