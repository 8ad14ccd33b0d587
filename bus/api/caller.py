"""Who is calling: the name given, else the host session, else this tmux pane, else the person."""

from __future__ import annotations

import os

from bus import hosts, sessions
from bus.agents import registry
from bus.agents.model import HUMAN, Agent
from bus.errors import RefusedError, UsageError
from bus.hosts import calling_session
from bus.messages import addressing
from bus.system import folders, processes, tmux

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.hosts.base import Host
    from bus.store.database import Store


def identify(store: Store, named: str | None) -> str:
    if named == "":  # As from an unset variable, which must not take the person's mail.
        raise UsageError("--me is empty; name an agent, or leave it out")
    if named := named or os.environ.get("BUS_AGENT_ID"):
        agent = addressing.identify(store, named)
        if agent is None:
            raise addressing.unknown(store, named)
        if agent.kind not in ("session", "script", "human"):
            raise RefusedError(f"nobody can act as {agent.name}; name an agent from `bus list`")
        own = None if agent.kind == "script" else session_agent(store)
        if own and agent.agent_id != own.agent_id:
            raise RefusedError(
                f"this session is {own.name} and cannot act as {agent.name}; "
                "leave out --me, and unset BUS_AGENT_ID"
            )
        return agent.agent_id
    agent = session_agent(store) or _pane_agent(store)
    return agent.agent_id if agent else HUMAN


def session_agent(store: Store) -> Agent | None:
    """The agent of the host session around this process, made now if no hook has made it."""
    host = hosts.here()
    if host is None:
        return None
    session = host.own_session()
    if session is None:
        return _ancestor_agent(store, host)
    if agent := sessions.running(store, session):
        return agent
    # A status line's command can have the new session id before the hook of a /clear has run.
    if (agent := sessions.of_process(store, session.pid)) and agent.hooked:
        return agent
    with store.write():
        # A command that outlives its session still speaks for it, but does not revive it.
        past = next(iter(registry.by_alias(store, session.session_id)), None)
        if past and session.pid not in processes.ancestors():
            return past
        return sessions.running(store, session) or sessions.attach(store, session, hooked=False)


def bounding_session(store: Store) -> Agent | None:
    """Returns the session whose permissions bound a child, even if its variables were unset.

    Its folder and mode come from its launch record, since its row can be changed.
    """
    from bus import launch_records
    from bus.hosts.command_lines import narrower

    agent = session_agent(store) or calling_session.find(store)
    if agent is None:
        return None
    if record := launch_records.find(store, agent):
        return agent.but(host=record.host, cwd=record.cwd, permission_mode=record.permission_mode)
    mode = narrower(agent.permission_mode or "default", "default")
    return agent.but(cwd=folders.current(), permission_mode=mode)


def _ancestor_agent(store: Store, host: Host) -> Agent:
    """For a host that does not name the session. Where its process is hidden, the pane tells."""
    found = (sessions.of_process(store, pid) for pid in processes.ancestors())
    agent = next(filter(None, found), None) or _pane_agent(store)
    if agent is None or agent.host != host.name:
        raise RefusedError(
            f"this {host.title} session is not on the bus; run `bus install {host.name}` and "
            "restart it, or name a script's mailbox with --me"
        )
    return agent


def _pane_agent(store: Store) -> Agent | None:
    server, pane = tmux.here()
    return registry.in_pane(store, server, pane) if pane else None
