"""What waits for the person: approvals, blocked agents, budgets, failed jobs and their mail."""

from collections.abc import Sequence
from typing import Literal, get_args

from bus import text
from bus.agents import registry
from bus.agents.model import HUMAN, SYSTEM, Agent
from bus.cards import model
from bus.cards.listing import Readable
from bus.fast.record import Record
from bus.messages import children, dependencies, history, job_rules, receive, storage
from bus.messages.model import Message
from bus.store.database import Store, queries
from bus.wake import budget

SQL = queries(__file__)

Kind = Literal["dialog", "blocked", "question", "work", "held", "budget", "failed", "mail"]
"""The most pressing first."""


class Need(Record):
    kind: Kind
    agent: str
    words: str
    message: int | None
    ts: int
    is_job: bool = False
    job: int | None = None
    """The job in which a dialog has opened."""
    to: str | None = None
    """The recipient of held mail."""
    has_exited: bool = False
    """Whether the agent that asks has."""


def current(
    store: Store,
    live: list[Agent],
    approvals: Sequence[Need] | None,
    limit: int,
    readable: Readable,
) -> list[Need]:
    """Lists what needs the person. A notice is left out while its cause is itself in the list.

    `approvals` is None if the caller may not see them, and then their notices have to do.
    """
    needs = list(approvals or [])
    at_dialogs = {need.job for need in needs if need.kind == "dialog"}
    reports = [f"blocked {job} " for job in at_dialogs]
    reports += ["approval "] if approvals is not None else []
    for agent in live:
        if agent.activity == "blocked":
            jobs = [job.id for job in receive.claimed_by(store, agent)]
            needs += [_blocked(store, agent, jobs)] if at_dialogs.isdisjoint(jobs) else []
            reports += [f"blocked {job} " for job in jobs]
        if agent.hooked and agent.budget_turns and (why := budget.pause(agent, store.now)):
            needs.append(
                Need(kind="budget", agent=agent.name, words=why, message=None, ts=agent.last_seen)
            )
            reports.append(f"budget {agent.agent_id} ")
    failed = store.column(SQL["failed"], window=model.WINDOW, limit=limit)
    for job in readable(storage.get_all(store, failed)):
        if "rejected" in (job.report or {}):
            continue  # The person has denied it.
        words = f"{job.preview(80)}: {text.line(job.note or job.status)}"
        if others := len(dependencies.failed_with(store, job.id)):
            words += f"; it holds up {text.count(others, 'job')}"
        has_a_worker = job_rules.is_shared(store, job) and job.holder != SYSTEM
        worker = (has_a_worker and job.holder_name) or job.to_name
        ts = job.ended_at or job.ts
        needs.append(
            Need(kind="failed", agent=worker, words=words, message=job.id, ts=ts, is_job=True)
        )
    keys = dict(store.rows(SQL["for_person"], limit=limit, lists_held=approvals is not None))
    for mail in readable(storage.get_all(store, keys)):
        is_report = mail.from_agent == SYSTEM and (keys[mail.id] or "").startswith(tuple(reports))
        if not (is_report or _is_told_already(store, mail, failed)):
            kind: Kind = "question" if mail.kind in ("request", "delegate") else "mail"
            words = text.line(": ".join(filter(None, [mail.subject, mail.body[:1000]])))
            needs.append(
                Need(
                    kind=kind,
                    agent=mail.from_name,
                    words=words,
                    message=mail.id,
                    ts=mail.ts,
                    is_job=mail.is_job,
                    has_exited=kind == "question" and _has_exited(store, mail.from_agent),
                )
            )
    return sorted(needs, key=_rank)[:limit]


def _rank(need: Need) -> tuple[int, int]:
    """The question that has waited longest comes first, and of all else the newest."""
    return get_args(Kind).index(need.kind), need.ts if need.kind == "question" else -need.ts


def _is_told_already(store: Store, mail: Message, failed: list[int]) -> bool:
    """Whether it is the outcome of a job that is listed, is listed by its cause, or was retried."""
    jobs = (
        storage.get_all(store, [mail.reply_to], bare=True) if mail.outcome and mail.reply_to else []
    )
    return any(job.retried_as or (job.failed_with or job.id) in failed for job in jobs)


def _has_exited(store: Store, agent_id: str) -> bool:
    """A pool's child does not count, since its job goes on with the answer."""
    agent, child = registry.find(store, agent_id), children.of_agent(store, agent_id)
    is_parked = child and child.pool and storage.get(store, child.job, bare=True).is_unfinished
    return not (is_parked or (agent and agent.is_live))


def _blocked(store: Store, agent: Agent, jobs: list[int]) -> Need:
    started = (children.of_job(store, job) for job in jobs)
    window = next((child.window for child in started if child and child.window), None)
    words = f"answer its dialog in {f'tmux window {window}' if window else 'its terminal'}"
    return Need(kind="blocked", agent=agent.name, words=words, message=None, ts=agent.activity_at)


def dismiss(store: Store, messages: list[Message]) -> None:
    """Marks the person's own mail as read, and takes failed jobs off the list."""
    outcomes = []
    for job in messages:
        if job.is_job and not job.is_unfinished and job.status != "done":
            store.run(SQL["dismiss"], job=job.id)
            store.notify(HUMAN)
            fallen = [job.id, *dependencies.failed_with(store, job.id)]
            outcomes += [history.outcome_of(store, each) for each in fallen]
    person = registry.get(store, HUMAN)
    seen = messages + [outcome for outcome in outcomes if outcome]
    unread = [m.id for m in seen if m.to_agent == HUMAN and m.status == "new"]
    receive.confirm(store, person, receive.claim(store, person, unread, "lease"))
