"""What differs between agent hosts: one folder for each, and one hook table in `hooks/`."""

from __future__ import annotations

import os

from bus.errors import UsageError
from bus.system import processes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from bus.agents.model import Agent, Session
    from bus.hosts.base import Host

MARKERS = {
    "claude": "CLAUDE_CODE_SESSION_ID",
    "codex": "CODEX_THREAD_ID",
    "gemini": "GEMINI_CLI",
    "opencode": "OPENCODE_PID",
    "pi": "PI_CODING_AGENT",
    "acp": "BUS_ACP_SESSION",
}
"""Each host's folder, and a variable that the host sets for the commands that it runs."""

DEFAULT = next(iter(MARKERS))

OF_ANY_COMMAND = "acp"
"""The host that runs a command of the user's choice. There is nothing to install for it."""

INSTALLABLE = [name for name in MARKERS if name != OF_ANY_COMMAND]

_LAG = 2000  # Milliseconds by which a host's own word on a turn may trail its hook's.


def get(name: str | None) -> Host:
    if name not in MARKERS:
        raise UsageError(f"unknown host {name!r}; use one of {', '.join(MARKERS)}")
    host: Host = __import__(f"bus.hosts.{name}", fromlist=["HOST"]).HOST
    return host


def is_driven(host: str, env: Mapping[str, str]) -> bool:
    """Whether bus itself drives this host, and so gives it its mail in place of its own hooks."""
    return host != OF_ANY_COMMAND and bool(env.get(MARKERS[OF_ANY_COMMAND]))


def here() -> Host | None:
    """The host that is running this command, if any."""
    if os.environ.get(MARKERS[OF_ANY_COMMAND]):  # Any other host's marker is the agent's own.
        return get(OF_ANY_COMMAND)
    marked = [get(name) for name, marker in MARKERS.items() if os.environ.get(marker)]
    return _innermost(marked) if len(marked) > 1 else next(iter(marked), None)


def _innermost(marked: list[Host]) -> Host:
    """Returns the nearest host. One that another started has the variables of both."""
    for pid, command in processes.commands_above():
        for host in marked:
            if host.is_own_process(pid, command):
                return host
    # A sandbox shows none of the processes outside it.
    return next((host for host in marked if host.is_in_sandbox()), marked[0])


def session_here() -> Session | None:
    """The host session that is running this command, if its host says which that is."""
    host = here()
    return host.own_session() if host else None


def has_just_begun_a_turn(agent: Agent, now: int) -> bool:
    return agent.activity != "idle" and 0 <= now - agent.activity_at < _LAG


def is_idle(agent: Agent, now: int) -> bool | None:
    """The host's own word, if it gives one. Hooks miss an interrupted turn."""
    return False if has_just_begun_a_turn(agent, now) else get(agent.host).is_idle(agent)
