"""What follows a turn that ended in an API error. An outage costs the agent nothing."""

from __future__ import annotations

from bus import text
from bus.agents import registry
from bus.agents.model import HUMAN
from bus.messages import children, delivery, job_rules, receive, states, storage, tries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.agents.model import Agent
    from bus.hosts.events import Failure
    from bus.messages.model import Message
    from bus.store.database import Store

FIRST_PAUSE = 5000
LONGEST_PAUSE = 300_000
TELL_AFTER = 120_000
UNKNOWN_IN_A_ROW = 3


def record(store: Store, agent: Agent, failure: Failure) -> None:
    """Makes the agent idle, and sets when it is to be tried again."""
    registry.update(store, agent, activity="idle", activity_at=store.now, turn=None)
    if failure.kind == "unknown" and _gives_up(store, agent, failure):
        return
    if failure.kind == "request":
        # The rest keeps a worker with a broken conversation from failing a whole queue.
        registry.update(store, agent, resting_until=store.now + LONGEST_PAUSE, **NOT_LIMITED)
        for job in receive.claimed_by(store, agent):
            if (
                job.is_job
                and job.state != "checking"
                and not receive.is_attended(store, agent, job)
            ):
                remedy = job_rules.of(store, job).on_bad_request
                children.update(store, job.id, error=text.line(failure.words, 500))
                tries.take_back(store, job, remedy, describe(agent, failure))
        return
    pause = min(FIRST_PAUSE << min(agent.outages, 10), LONGEST_PAUSE)
    until = store.now + (LONGEST_PAUSE if failure.kind == "account" else pause)
    registry.update(store, agent, outages=agent.outages + 1, resting_until=until)
    note_outage(store, agent, lasts_until=failure.resets_at)
    rest_until_reset(store, agent, failure.resets_at)
    if failure.kind == "account" and _has_work(store, agent):
        words = (
            f"The work of {agent.name} is paused: {text.line(failure.words)}. Log in again, add "
            "credit or raise the limit; bus tries it again every 5 minutes."
        )
        storage.send_notice(
            store, HUMAN, words, once=f"account {agent.agent_id} {agent.limited_since}"
        )


def _gives_up(store: Store, agent: Agent, failure: Failure) -> bool:
    """Deals with an error of no known kind. Returns False if it is to be tried again, as an outage.

    A pool's child stops at once, and its pool finds out with other jobs whose fault it was.
    """
    jobs = [
        job for job in receive.claimed_by(store, agent) if job.is_job and job.state != "checking"
    ]
    jobs = [job for job in jobs if not receive.is_attended(store, agent, job)]
    child = children.of_agent(store, agent.agent_id)
    is_pooled = child and child.pool and children.is_supervised(store, agent.agent_id)
    if not is_pooled and agent.outages + 1 < UNKNOWN_IN_A_ROW:
        return False
    why = describe(agent, failure)
    registry.update(store, agent, resting_until=store.now + LONGEST_PAUSE, **NOT_LIMITED)
    for job in jobs:
        if is_pooled:
            children.update(store, job.id, error=text.line(failure.words, 500), stop=why)
        elif job_rules.is_shared(store, job):
            tries.put_back_free(store, job, why)
            words = f"Job #{job.id} is back in its queue, with no try spent: {why}."
            storage.send_notice(store, HUMAN, words, about=job, once=f"unknown {job.id}")
        else:
            tries.take_back(store, job, job_rules.of(store, job).on_bad_request, why)
    return True


NOT_LIMITED = {"limited_since": 0, "outages": 0}
"""An agent's columns once its model has answered."""


def describe(agent: Agent, failure: Failure) -> str:
    return f"the turn of {agent.name} failed ({text.line(failure.words)})"


def _has_work(store: Store, agent: Agent) -> bool:
    """Whether it holds a job, or has one to take, such as one that this failure put back."""
    mailboxes = [agent.agent_id, *registry.queues_of(store, agent)]
    return receive.holds_a_job(store, agent) or any(
        receive.unread_ids(store, mailbox, among=(delivery.JOB,)) for mailbox in mailboxes
    )


def forget_old_outage(store: Store, agent: Agent) -> None:
    """Ends an outage in which the agent has long had no reason to try its model again."""
    is_old = agent.limited_since and store.now > agent.resting_until + LONGEST_PAUSE
    if is_old and not receive.holds_a_job(store, agent):
        registry.update(store, agent, **NOT_LIMITED)


def deliver_again(store: Store, agent: Agent, message: Message) -> None:
    """Takes back a delivery that an outage cut short. A pool's child keeps its job."""
    if job_rules.is_shared(store, message) and children.if_working_on(
        store, message, agent.agent_id
    ):
        states.assign(store, message.id, agent)
    else:
        tries.put_back_free(store, message, f"{agent.name} could not reach its model")


def rest_until_reset(store: Store, agent: Agent, resets_at: int | None) -> None:
    until = min(resets_at or 0, store.now + registry.LONGEST_REST)
    if until > agent.resting_until:
        registry.update(store, agent, resting_until=until)


def note_outage(store: Store, agent: Agent, *, lasts_until: int | None = None) -> None:
    """Marks the agent as limited. After two minutes of that, tells its jobs' senders once.

    If it is known to last that long they are told now, since no hook runs in the meantime.
    """
    if not agent.limited_since:
        registry.update(store, agent, limited_since=store.now)
        registry.alert(store, agent)  # Its next tool hook finds that the outage is over.
    if max(store.now, lasts_until or 0) - agent.limited_since < TELL_AFTER:
        return
    for job in receive.claimed_by(store, agent):
        if job.is_job:
            words = (
                f"Job #{job.id} is held up: {agent.name} cannot reach its model. It spends no try, "
                "and goes on by itself when the outage ends. No reply is needed."
            )
            # An agent that sent it is likely to be in the same outage, so this wakes none.
            lane = delivery.HIGH if job.from_agent == HUMAN else delivery.LOW
            once = f"outage {job.id}"
            storage.send_notice(store, job.from_agent, words, about=job, lane=lane, once=once)
