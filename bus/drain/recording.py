"""Keeps a session's launch record up to date."""

from __future__ import annotations

from bus import launch_records
from bus.agents import registry
from bus.fast import json
from bus.launch_records import LaunchRecord
from bus.system import processes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bus.agents.model import Agent
    from bus.hosts.events import HookEvent
    from bus.store.database import Store


def as_child(agent: Agent, event: HookEvent) -> dict[str, Any]:
    """Returns what its supervisor says of it, unless it only inherited that from a child."""
    given = event.process.env.get(launch_records.VARIABLE)
    facts: dict[str, Any] = json.loads(given) if given else {}
    return facts if facts.get("agent_id") == agent.agent_id else {}


def update(store: Store, agent: Agent, event: HookEvent) -> None:
    """Writes the record from the event, and not from the agent's row, which others can change."""
    session, earlier = event.session, launch_records.find(store, agent)
    same = earlier if earlier and earlier.host == session.host else None
    is_same_process = same and same.pid == session.pid and event.kind != "start"
    launch = as_child(agent, event)
    is_same_conversation = same and (
        same.pid == session.pid or same.session_id == session.session_id
    )
    record = LaunchRecord(
        name_key=registry.key(agent.name),
        agent_id=agent.agent_id,
        host=session.host,
        session_id=session.session_id,
        cwd=same.cwd if same and is_same_process else session.cwd,
        transcript=event.transcript,
        permission_mode=event.permission_mode
        or (same.permission_mode if same and is_same_conversation else None),
        command=event.command
        or (same.command if same and is_same_process else processes.command(session.pid)),
        pid=session.pid,
        process=same.process if same and is_same_process else processes.stamp(session.pid),
        tmux=session.tmux or launch.get("tmux"),
        pane=session.pane or launch.get("pane"),
        as_child=launch or (same.as_child if same and is_same_conversation else {}),
    )
    if record != earlier:
        launch_records.save(store, record)
