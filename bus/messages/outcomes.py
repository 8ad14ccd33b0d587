"""Tells a job's sender how the job ended. The schema allows one outcome for each job."""

from __future__ import annotations

from bus.agents import registry
from bus.agents.model import SYSTEM
from bus.messages import children, delivery, job_rules, planned, reports, storage
from bus.messages.model import Draft

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.kinds import Ending
    from bus.messages.model import Message
    from bus.store.database import Store

MOST_TOLD_SINGLY = 20
"""When more than this many messages fail at once, one notice stands for them all."""


def send(store: Store, job: Message, status: Ending, author: str, draft: Draft) -> int:
    """Sends the draft as the job's outcome, with the report if a child worked on it."""
    body, child = draft.body, children.of_job(store, job.id)
    report = reports.of(store, job.id) if child else {}
    if child and (measured := reports.summary({"branch": child.branch} | report, child.worktree)):
        body += f"\n\n{measured}"
    outcome = Draft(body=body, subject=draft.subject, key=draft.key, kind="reply")
    outcome.origin = storage.origin_of_answers(store, job)
    sender = registry.get(store, job.from_agent)
    # A plan's sender hears of all its jobs at the end.
    lane = delivery.QUIET if planned.has(store, job.id) else delivery.OUTCOME
    sent = storage.insert(store, author, sender, outcome, about=job, lane=lane, outcome=status)
    if len(report.get("replies", ())) == 1:  # It is the outcome's own body.
        del report["replies"]
    if report:
        reports.update(store, sent, **report)
    return sent


def send_own(
    store: Store, ids: list[int], status: Ending, why: str, last_words: str | None
) -> None:
    """Sends outcomes for jobs that no holder has ended. Of many queued ones, it names one."""
    jobs = [job for job in storage.get_all(store, sorted(ids)) if job.from_agent != SYSTEM]
    shared = {job.id for job in jobs if job_rules.is_shared(store, job)}
    for job in jobs:
        if job.id in shared and len(shared) > MOST_TOLD_SINGLY:
            send_one_for_many(store, job, status, why)
        else:
            _send_failure(store, job, status, why, last_words)


def _send_failure(
    store: Store, job: Message, status: Ending, why: str, last_words: str | None
) -> None:
    number = id_for_sender(store, job)
    body = f"Job #{number} {status}: {why}."
    if job.failed_with:
        body += f" A retry of #{job.failed_with} brings it back."
    elif job_rules.of(store, job).is_shared:
        body += f" `bus retry {number}` offers it again."
    check = reports.of(store, job.id).get("check") if job.report_json else None
    if check and not check["passed"] and check.get("output"):
        body += with_output(check["output"])
    elif last_words:
        body += f"\n\nLast words of {job.holder_name or job.to_name}:\n{last_words}"
    send(store, job, status, SYSTEM, Draft(body=body, subject=job.subject))


def with_output(output: str) -> str:
    return f"\n\nThe end of the check's output:\n{output}"


def for_ack(store: Store, job: Message, status: Ending) -> Draft:
    """Returns the outcome of a job whose holder said nothing of it."""
    body = f"Job #{id_for_sender(store, job)} {status}, with no report."
    return Draft(body=body, subject=job.subject)


def send_one_for_many(store: Store, job: Message, status: Ending, why: str) -> None:
    """Sends at most one notice a minute, so that a whole queue's end fills no mailbox."""
    words = f"Job #{job.id} in queue {job.queue} is {status}: {why}. See `bus jobs` for others."
    once = f"{status} {job.queue} {store.now // 60_000}"
    if not planned.has(store, job.id):
        storage.send_notice(
            store, job.from_agent, words, about=job, lane=delivery.OUTCOME, once=once
        )


def id_for_sender(store: Store, message: Message) -> int | str:
    """Returns the id by which its sender knows it, which differs on another machine."""
    if "@" not in message.from_agent:
        return message.id
    from bus.agents import remote

    return remote.id_there(store, message.id)
