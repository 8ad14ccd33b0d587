"""Decides what should wake an idle agent, and says why mail would not. It only reads."""

from __future__ import annotations

from bus import hosts, text
from bus.agents import registry
from bus.agents.model import Agent
from bus.messages import children, delivery, job_rules, pools, receive, recovery, storage
from bus.store.database import array, queries
from bus.system import processes, projects
from bus.wake import budget

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.messages.model import Message, Projects
    from bus.store.database import Store

SQL = queries(__file__)

UNANSWERED = "unanswered"
"""A monitor also listens under this role from a nudge that did nothing until a hook runs."""

_TURN_TO_ANSWER = 30_000
"""How long a job waits for the worker whose turn it is, before the others are woken too."""


def is_monitored_script(store: Store, agent: Agent, lane: int = delivery.HIGH) -> bool:
    """Whether a wake monitor, such as an MCP channel's, would tell a script of such mail."""
    is_due = agent.kind == "script" and lane in waking_lanes(store, agent, as_armed=True)
    return is_due and registry.active_listener(store, agent) is not None


def waking_lanes(store: Store, agent: Agent, *, as_armed: bool = False) -> tuple[int, ...]:
    among = delivery.WAKING if agent.armed or as_armed else delivery.AWAITED
    return () if agent.is_paused else budget.affordable(agent, among, store.now)


def reason_to_wake(store: Store, agent: Agent) -> int | None:
    """The id of a message for which the agent should be woken, if there is one."""
    among = waking_lanes(store, agent)
    if not among or agent.awaits_brief:  # A child's first prompt is on its command line.
        return None
    if agent.limited_since and registry.is_resting(agent, store.now):
        return None
    if children.is_being_checked(store, agent.agent_id):  # Its files must stay as they are.
        return None
    if job := stalled_job(store, agent):
        # The hook that a nudge runs records an error. An interruption is left to the person.
        return job if hosts.get(agent.host).transcript.silent_failure(agent) else None
    if work := interrupted_by_outage(store, agent):
        return work
    mine = {"agent_id": agent.agent_id, "lanes": array(among)}
    if found := receive.unread_ids(store, agent.agent_id, among=among) or store.column(
        SQL["lapsed"], tick=store.tick, **mine
    ):
        return found[0]
    queues = registry.queues_of(store, agent)
    returning: dict[str, list[int]] = {queue: [] for queue in queues}
    overdue = array(_awaiting_recovery(store))
    for own in store.column(SQL["own_jobs"], ids=overdue, agent_id=agent.agent_id):
        if _would_end(store, storage.get(store, own)):
            return int(own)
    for message_id, mailbox in store.rows(SQL["returning"], ids=overdue, **mine):
        if mailbox not in queues:
            return int(message_id)
        returning[mailbox].append(message_id)
    if is_free_for_work(store, agent):
        for queue, only in _open_queues(store, agent).items():
            if job := _share_of(store, agent, queue, only, [] if only else returning[queue]):
                return job
    return None


def stalled_job(store: Store, agent: Agent) -> int | None:
    """Returns a job that the agent holds, if its turn has ended with no hook to say so."""
    if agent.activity == "idle" or not agent.hooked:
        return None
    job = receive.a_held_job(store, agent)
    return job if job and hosts.is_idle(agent, store.now) else None


def interrupted_by_outage(store: Store, agent: Agent) -> int | None:
    """Returns a message that the agent was working on when an outage ended its last turn."""
    if not (agent.limited_since and agent.activity == "idle"):
        return None
    held = (message for message in receive.claimed_by(store, agent) if message.state != "checking")
    return next((m.id for m in held if agent.armed or m.lane in delivery.AWAITED), None)


def _awaiting_recovery(store: Store) -> list[int]:
    ids = recovery.overdue(store)
    for agent in recovery.exited_agents(store):
        ids += store.column(SQL["held_ids"], agent_id=agent.agent_id)
        ids += children.unfinished_jobs(store, agent.agent_id)
    return ids


def _would_end(store: Store, job: Message) -> bool:
    """Whether recovery would end this job, and so send its sender an outcome."""
    is_final = job.state != "leased" and job_rules.of(store, job).on_death == "fail"
    return job.status == "new" or job.deliveries >= job.tries or is_final


def is_free_for_work(store: Store, agent: Agent) -> bool:
    is_allowed = bool(agent.armed) and not agent.is_paused and not budget.is_at_ceiling(agent)
    is_ready = is_allowed and not registry.is_resting(agent, store.now)
    return is_ready and not receive.holds_a_job(store, agent)


def _open_queues(store: Store, agent: Agent) -> dict[str, Projects]:
    """Returns the agent's queues, each with the projects whose jobs no pool keeps from it."""
    queues = registry.queues_of(store, agent)
    own = projects.of(agent.cwd) if queues else None
    left = {queue: pools.left_to_workers(store, queue, own) for queue in queues}
    return {queue: only for queue, only in left.items() if only != ()}


def _share_of(
    store: Store, agent: Agent, queue: str, only: Projects, returning: list[int]
) -> int | None:
    """Returns the job to wake this worker for. With N waiting, the N longest idle workers wake.

    Each worker's monitor works this out alone and gets the same answer, so none has to write.
    """
    members = registry.members(store, queue)
    jobs = returning + receive.unread_ids(store, queue, limit=len(members), projects=only)
    if not jobs:
        return None
    offered_at = storage.get(store, jobs[0]).ts
    ahead = 0
    for member in members:
        if member.agent_id == agent.agent_id and agent.activity == "idle":
            break
        is_ready = member.activity == "idle" and is_free_for_work(store, member)
        had_its_turn = store.now - max(offered_at, member.activity_at) > _TURN_TO_ANSWER
        ahead += bool(
            is_ready and not had_its_turn and not reason_not_to_wake(store, member, delivery.JOB)
        )
    return jobs[ahead] if ahead < len(jobs) else None


def next_job(store: Store, agent: Agent) -> list[int]:
    """The one job that a free worker should be handed now."""
    queues = _open_queues(store, agent)
    if not queues or not is_free_for_work(store, agent):
        return []
    heads = storage.get_all(
        store,
        [
            job
            for queue, only in queues.items()
            for job in receive.unread_ids(store, queue, projects=only)
        ],
    )
    return [min(heads, key=lambda job: (-job.priority, job.id)).id] if heads else []


def reason_not_to_wake(store: Store, agent: Agent, lane: int = delivery.HIGH) -> str | None:
    """Why mail in this lane would not wake the agent when idle, or None if it would."""
    if lane not in delivery.WAKING:
        return "mail of this urgency wakes nobody"
    if not agent.hooked:
        return "its hooks have not run; see `bus doctor`"
    if processes.is_suspended(agent.pid, agent.process):
        return "it is suspended; type `fg` in its terminal"
    if not agent.armed and lane not in delivery.AWAITED:
        return "it is not armed; the bus skill, /bus, arms it"
    if agent.is_paused or stalled_job(store, agent):
        return "its user stopped its last turn, and none starts until they type"
    if agent.limited_since and registry.is_resting(agent, store.now):
        wait = text.span(agent.resting_until - store.now + 999)
        return f"it cannot reach its model, and tries again in {wait}"
    if children.is_being_checked(store, agent.agent_id):
        return "its work is being checked, and mail waits for the result"
    if not registry.wake_method(store, agent):
        return "nothing is listening for it; see `bus doctor`"
    if UNANSWERED in store.signals.roles(agent.agent_id):
        return "it has not answered the last nudge; look at its window"
    return None if lane in waking_lanes(store, agent) else budget.pause(agent, store.now)
