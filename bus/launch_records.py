"""What each session's own hooks record of it, for `resume`, `peek` and `attach`.

These name folders, files and permissions, so they are kept outside the state folder. A record is
found by the agent's name, so a changed row cannot lead to another agent's.
"""

from __future__ import annotations

import os

from bus import settings
from bus.agents import registry
from bus.errors import RefusedError
from bus.fast import json
from bus.fast.record import Record
from bus.system import files, processes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bus.agents.model import Agent
    from bus.store.database import Store

VARIABLE = "BUS_LAUNCH"
"""Through this a supervisor adds to its child's record: see `LaunchRecord.as_child`."""


class LaunchRecord(Record):
    name_key: str
    agent_id: str
    host: str
    session_id: str
    cwd: str | None
    transcript: str | None
    permission_mode: str | None
    command: list[str]
    """The host's command line."""
    pid: int | None
    process: str | None
    tmux: str | None
    pane: str | None
    as_child: dict[str, Any]
    """For one that bus started: what `Assignment.host_variables` says of it."""


def _path(store: Store, name_key: str) -> str:
    return settings.private_path("sessions", store.path, name_key)


def _read(path: str) -> LaunchRecord | None:
    try:
        with open(path, "rb") as file:
            record = LaunchRecord(**json.loads(file.read().decode()))
    except (OSError, ValueError, TypeError):
        return None
    return record if vars(record).keys() >= LaunchRecord.__annotations__.keys() else None


def _paths(store: Store) -> list[str]:
    folder = os.path.dirname(_path(store, ""))
    names = os.listdir(folder) if os.path.isdir(folder) else ()
    return [f"{folder}/{name}" for name in names if "." not in name]


def find(store: Store, agent: Agent) -> LaunchRecord | None:
    name_key = registry.key(agent.name)
    record = _read(_path(store, name_key))
    is_its_own = record and (record.name_key, record.agent_id) == (name_key, agent.agent_id)
    return record if is_its_own else None


def is_under_a_host(store: Store) -> bool:
    """Whether a recorded session is among this process's ancestors, whatever its row says."""
    above = set(processes.ancestors())
    records = filter(None, map(_read, _paths(store)))
    return any(r.pid in above and processes.is_running(r.pid, r.process) for r in records)


def get(store: Store, agent: Agent, asked_for: str) -> LaunchRecord:
    """Returns the record of the agent, if that is the one that was asked for by name or id."""
    record = find(store, agent)
    if record is None:
        why = "it is not a host's session on this machine"
        if agent.is_session:
            why = "it has run no hook of this version of bus under that name; type a prompt there"
        if agent.is_live and agent.awaits_brief:
            why = "it is still starting; try again in a moment"
        raise RefusedError(f"there is no record of {agent.name}: {why}")
    is_named = registry.key("-".join(asked_for.split())) == record.name_key
    if not (is_named or asked_for in (record.agent_id, record.session_id)):
        raise RefusedError(f"give the agent's exact name, which for that one is {agent.name}")
    return record


def save(store: Store, record: LaunchRecord) -> None:
    path = _path(store, record.name_key)
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    files.replace(path, json.dumps(vars(record)).encode())


def prune(store: Store) -> None:
    """Removes the records of names that no agent has any more."""
    kept = {_path(store, agent.name_key) for agent in registry.listed(store, everyone=True)}
    for path in set(_paths(store)) - kept:
        os.unlink(path)
