"""The host session around this process, whatever name the process acts under."""

from __future__ import annotations

from bus import hosts, sessions
from bus.system import processes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.agents.model import Agent
    from bus.hosts.base import Host
    from bus.store.database import Store


def find(store: Store) -> Agent | None:
    """Returns the session, found by its host's variables or else among the parent processes."""
    named = hosts.session_here()
    above = (sessions.of_process(store, pid) for pid in processes.ancestors())
    return (named and sessions.running(store, named)) or next(filter(None, above), None)


def host_of(store: Store) -> Host | None:
    """Returns the session's host, found by its variables or else by the parents' commands."""
    if marked := hosts.here():
        return marked
    unknown = [hosts.get(name) for name in sessions.hosts_without_a_pid(store)]
    above = processes.commands_above() if unknown else []
    return next((host for each in above for host in unknown if host.is_own_process(*each)), None)


def origin(store: Store, agent: Agent | None) -> str | None:
    """Returns the session to record on its mail, or None if that mail never needs approval."""
    host = host_of(store)
    if agent is None:
        return f"a {host.title} session" if host else None
    return None if agent.never_asks and not (host and host.is_confined(agent)) else agent.agent_id
