"""An agent as `bus list` and the board show it."""

from __future__ import annotations

from bus import launch_records
from bus.agents import registry
from bus.fast.record import Record
from bus.wake import budget, policy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.agents.model import Agent
    from bus.store.database import Store


class AgentInfo(Record):
    agent_id: str
    name: str
    kind: str
    status: str
    """live or dead"""
    activity: str | None
    """idle, busy, blocked (on a dialog) or limited (by an outage); None with no hooks"""
    activity_at: int
    unread: int
    groups: list[str]
    armed: bool
    wake: str | None
    """What listens for it: mod, monitor, command, keys or headless"""
    will_wake: bool
    why_not: str | None
    budget: int | None
    """Turns that mail may still start"""
    cwd: str | None
    host: str | None
    session_id: str | None
    pid: int | None
    pane: str | None
    started_at: int
    last_seen: int


def describe(store: Store, agent: Agent) -> AgentInfo:
    is_live = registry.is_running(agent)
    why_not: str | None
    if agent.kind == "remote":
        why_not = "that is for its own machine to say"
    elif not is_live:
        can_resume = agent.is_session and launch_records.find(store, agent)
        why_not = "it has exited" + (f"; `bus resume {agent.name}` starts it" if can_resume else "")
    elif policy.is_monitored_script(store, agent):
        why_not = None
    else:
        why_not = (
            policy.reason_not_to_wake(store, agent)
            if agent.is_session
            else "it is not a host's session"
        )
    is_hooked = is_live and agent.hooked
    is_limited = agent.limited_since and (
        agent.activity == "busy"
        or registry.is_resting(agent, store.now)
        or policy.interrupted_by_outage(store, agent)
    )
    turns = min(budget.turns_left(agent, store.now), agent.budget_ceiling - agent.wakes)
    same = "agent_id name kind activity_at cwd host session_id pid pane started_at last_seen"
    return AgentInfo(
        **{field: getattr(agent, field) for field in same.split()},
        status="live" if is_live else "dead",
        activity=("limited" if is_limited else agent.activity) if is_hooked else None,
        unread=registry.unread(store, agent.agent_id),
        groups=registry.groups_of(store, agent),
        armed=bool(agent.armed),
        wake=registry.wake_method(store, agent),
        will_wake=why_not is None,
        why_not=why_not,
        budget=max(0, turns) if is_hooked or not why_not else None,
    )
