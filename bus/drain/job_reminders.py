"""Keeps a job from vanishing with a holder that has gone quiet."""

from __future__ import annotations

from bus.agents import registry
from bus.agents.model import Agent
from bus.drain import frame
from bus.messages import children, delivery, job_rules, receive, storage, tries
from bus.messages.model import Draft
from bus.store.database import queries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.messages.model import Message
    from bus.store.database import Store

SQL = queries(__file__)


def is_waiting(store: Store, agent: Agent, job: Message) -> bool:
    """Whether the job's holder waits for an answer, or for work that it has delegated."""
    since = {"holder": agent.agent_id, "job": job.id, "since": job.claimed_at}
    return bool(store.value(SQL["is_waiting"], **since))


def remind(store: Store, agent: Agent) -> None:
    """At a turn's end, reminds the agent of each open job once. After that, its rules apply.

    If a person has typed since the job began, they are in charge: the reminder waits for their
    next prompt, and the job stays open.
    """
    for job in receive.claimed_by(store, agent):
        if job.state != "working" or is_waiting(store, agent, job):
            continue
        why = f"{agent.name} stopped without reporting"
        is_attended = receive.is_attended(store, agent, job)
        if not job.reminded:
            store.run(SQL["remind"], id=job.id)
            lane = delivery.QUIET if is_attended else delivery.JOB
            storage.send_notice(store, agent.agent_id, frame.reminder(job), about=job, lane=lane)
        elif not is_attended and (question := _question_in_passing(store, agent, job)):
            sender = registry.get(store, job.from_agent)
            storage.insert(store, agent.agent_id, sender, Draft(body=question, kind="request"))
        elif not is_attended and job_rules.of(store, job).on_silence != "leave_open":
            tries.take_back(store, job, job_rules.of(store, job).on_silence, why)


def _question_in_passing(store: Store, agent: Agent, job: Message) -> str | None:
    """Returns a pool's child's last words, if they ask something. A new try would ask the same."""
    child = children.if_working_on(store, job, agent.agent_id)
    words = (registry.get(store, agent.agent_id).last_words or "").strip()
    return words if child and child.pool and words.endswith("?") else None
