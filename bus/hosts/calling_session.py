"""The host session around this process, whatever name the process acts under."""

from __future__ import annotations

from bus import hosts, sessions
from bus.system import processes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.agents.model import Agent
    from bus.store.database import Store


def find(store: Store) -> Agent | None:
    """Finds it by the host's variables, or among the parent processes if those were unset."""
    named = hosts.session_here()
    above = (sessions.of_process(store, pid) for pid in processes.ancestors())
    return (named and sessions.running(store, named)) or next(filter(None, above), None)


def origin(agent: Agent | None) -> str | None:
    """Returns the session to record on its mail, or None if that mail never needs approval."""
    host = hosts.here()
    if agent is None:
        return f"a {host.title} session" if host else None
    return None if agent.never_asks and not (host and host.is_confined(agent)) else agent.agent_id
