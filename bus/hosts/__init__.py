"""What differs between agent hosts: one module of facts for each, and one table in `hooks/`."""

from __future__ import annotations

import os

from bus.errors import UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from bus.agents.model import Agent, Session
    from bus.hosts.base import Host

MARKERS = {"claude": "CLAUDE_CODE_SESSION_ID", "codex": "CODEX_THREAD_ID", "gemini": "GEMINI_CLI"}
"""Each host's module, and a variable that the host sets for the commands that it runs."""

_LAG = 2000  # Milliseconds by which a host's own word on a turn may trail its hook's.


def get(name: str | None) -> Host:
    if name not in MARKERS:
        raise UsageError(f"unknown host {name!r}; use one of {', '.join(MARKERS)}")
    host: Host = __import__(f"bus.hosts.{name}", fromlist=["HOST"]).HOST
    return host


def here() -> Host | None:
    """The host that is running this command, if any."""
    marked = [get(name) for name, marker in MARKERS.items() if os.environ.get(marker)]
    return _innermost(marked) if len(marked) > 1 else next(iter(marked), None)


def _innermost(marked: list[Host]) -> Host:
    """A host that was started from another's shell passes that one's variables on."""
    for pid, command in commands_above():
        for host in marked:
            if host.is_own_process(pid, command):
                return host
    # A sandbox shows none of the processes outside it. Codex's on macOS says whose it is.
    return get("codex") if os.environ.get("CODEX_SANDBOX") and get("codex") in marked else marked[0]


def commands_above() -> Iterator[tuple[int, list[str]]]:
    """This process's ancestors. psutil's `parents` lists every pid, which a sandbox may refuse."""
    import psutil

    from bus.system import processes

    for pid in processes.ancestors():
        try:
            if command := psutil.Process(pid).cmdline():
                yield pid, command
        except (psutil.Error, OSError):
            continue


def session_here() -> Session | None:
    """The host session that is running this command, if its host says which that is."""
    host = here()
    return host.own_session() if host else None


def has_just_begun_a_turn(agent: Agent, now: int) -> bool:
    return agent.activity != "idle" and 0 <= now - agent.activity_at < _LAG


def is_idle(agent: Agent, now: int) -> bool | None:
    """The host's own word, if it gives one. Hooks miss an interrupted turn."""
    return False if has_just_begun_a_turn(agent, now) else get(agent.host).is_idle(agent)
