"""Which agent a host session is, across /clear, resume and fork; and who gets a name."""

from __future__ import annotations

import os

from bus.agents import registry
from bus.agents.model import MAX_NAME, Agent, Session
from bus.errors import RefusedError
from bus.messages import recovery, states
from bus.store.database import queries
from bus.system import processes, projects, tmux

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.kinds import AgentKind
    from bus.store.database import Store

SQL = queries(__file__)

# What a session takes along when it moves to another mailbox.
_SESSION_COLUMNS = """kind status cwd host session_id title pid process tmux pane hooked armed
    permission_mode activity activity_at turn continuations budget_full_at wakes prompted_at
    last_seen is_paused limited_since outages asked_name""".split()  # noqa: SIM905

# What a mailbox forgets when it is given to a reader that is not yet there.
_NO_SESSION = {
    **dict.fromkeys(("host", "session_id", "title", "pid", "process", "tmux", "pane")),
    **dict.fromkeys(("permission_mode", "turn", "last_words", "scheduled", "asked_name")),
    **dict.fromkeys(("hooked", "armed", "wakes", "is_paused"), 0),
}


def running(store: Store, session: Session) -> Agent | None:
    """The live agent of this very host process."""
    for agent in registry.by_alias(store, session.session_id):
        is_this_process = agent.pid == session.pid or None in (agent.pid, session.pid)
        if agent.is_live and agent.is_session and is_this_process:
            return agent if registry.is_running(agent) else None
    return None


def of_process(store: Store, pid: int | None) -> Agent | None:
    """The live agent of a host process that can be seen from here."""
    stamp = processes.stamp(pid)
    found = store.all(Agent, SQL["by_pid"], pid=pid) if stamp else []
    return next((agent for agent in found if agent.process == stamp), None)


def hosts_without_a_pid(store: Store) -> list[str]:
    """Names the hosts of live sessions that `of_process` cannot find."""
    return store.column(SQL["hosts_without_a_pid"])


def attach(store: Store, session: Session, *, hooked: bool, cleared: bool = False) -> Agent:
    """Finds or makes the session's agent, and records the process that now reads it."""
    agent = running(store, session)
    if before := None if agent else of_process(store, session.pid):
        if cleared:
            agent = before
        else:  # The process has switched to another conversation.
            recovery.mark_dead(store, before, "left its session")
    agent = agent or _moved(store, session) or _expected_child(store, session)
    agent = agent or _resumed(store, session) or _new(store, session)
    # In a sandbox the host's pid is hidden, or means some other process.
    sees_host = hooked or session.pid in processes.ancestors()
    process = processes.stamp(session.pid) if sees_host else None
    if hooked and session.pid and not process:  # A hook can outlive its host.
        process = processes.GONE
    store.signals.lower_flag(agent.flag)
    registry.add_alias(store, agent, session.session_id)
    registry.update(
        store,
        agent,
        status="live",
        last_seen=store.now,
        hooked=hooked,
        host=session.host,
        session_id=session.session_id,
        pid=session.pid,
        process=processes.lock_stamp(session.lock) if session.lock else process,
        cwd=session.cwd,
        tmux=session.tmux,
        pane=session.pane,
    )
    registry.alert(store, agent)
    return agent


def _moved(store: Store, session: Session) -> Agent | None:
    """Returns the agent whose conversation the host has moved to this session."""
    earlier = registry.by_alias(store, session.moved_from)
    return next((agent for agent in earlier if agent.session_id == session.moved_from), None)


def _resumed(store: Store, session: Session) -> Agent | None:
    for agent in registry.by_alias(store, session.session_id):
        # From a restarted container its old process cannot be judged, but its silence can.
        unknown = processes.is_running(agent.pid, agent.process) is None
        if unknown and agent.is_live and not store.signals.listeners(agent.agent_id):
            recovery.mark_dead(store, agent, "was restarted")
        if not recovery.check_alive(store, agent):
            registry.update(store, agent, kind="session", activity="idle", turn=None)
            return agent
    return None


def _expected_child(store: Store, session: Session) -> Agent | None:
    """Returns the agent made for this session, unless the session that started it took that."""
    agent = registry.find(store, session.child_id or "")
    is_starting = agent and agent.awaits_brief and agent.is_live
    return (
        agent if agent and is_starting and agent.session_id in (None, session.session_id) else None
    )


def _new(store: Store, session: Session) -> Agent:
    agent_id = f"{session.host}-{session.session_id}"
    if registry.find(store, agent_id):
        agent_id += "-" + os.urandom(3).hex()
    name = registry.fresh_name(store, os.path.basename(session.cwd or "") or session.host)
    return registry.create(store, "session", agent_id, name)


def follow_title(store: Store, agent: Agent, title: str | None) -> Agent:
    """Takes a session's title as its name, when the title is new."""
    if title and title != agent.title:
        agent = take_name(store, agent, registry.slug(title))
        registry.update(store, agent, title=title)
    return agent


def take_name(store: Store, agent: Agent, name: str) -> Agent:
    """Renames the agent. If an exited agent or a script has the name, takes over that mailbox.

    If another project's session needs the name, this one gets it with its project's name added,
    and is still the one that its own project means by the name.
    """
    owner = registry.named(store, registry.check_name(name))
    if owner and (project := _if_needed_elsewhere(store, agent, owner)):
        own = f"{name[: MAX_NAME - 21]}-{registry.slug(projects.name(project))[:20]}"
        namesake = registry.named(store, own)
        if namesake and _if_needed_elsewhere(store, agent, namesake):
            own = registry.fresh_name(store, own)
        agent = take_name(store, agent, own)
        registry.update(store, agent, asked_name=registry.key(name))
        return agent
    if owner is None or owner.agent_id != agent.agent_id:
        registry.update(store, agent, asked_name=None)
    if owner is None or owner.agent_id == agent.agent_id:
        registry.update(store, agent, name=name, name_key=registry.key(name), settings_stamp=-1)
        return agent
    is_waiting_for_a_session = owner.kind == "script" and agent.is_session and not owner.process
    if not is_waiting_for_a_session:
        _require_exited(store, owner)
    recovery.forget_moves(store, owner)
    columns = {column: getattr(agent, column) for column in _SESSION_COLUMNS}
    _merge(store, agent, owner)
    registry.update(store, owner, name=name, recap=1, settings_stamp=-1, **columns)
    registry.alert(store, owner)
    store.notify(agent.agent_id)  # Its monitor listens there until it has looked again.
    return owner


def _if_needed_elsewhere(store: Store, agent: Agent, owner: Agent) -> str | None:
    """Returns the agent's project, if a session in another project still needs the name.

    `owner` has that name, and needs it while it runs or has unread mail.
    """
    if not (agent.is_session and owner.is_session):
        return None
    project, theirs = projects.of(agent.cwd), projects.of(owner.cwd)
    if not project or project == theirs:
        return None
    has_mail = theirs and registry.unread(store, owner.agent_id)
    return project if has_mail or recovery.check_alive(store, owner) else None


def _merge(store: Store, merged: Agent, survivor: Agent) -> None:
    states.change_holder(store, merged.agent_id, survivor.agent_id)
    store.run(SQL["merge"], merged=merged.agent_id, survivor=survivor.agent_id)


def _require_exited(store: Store, owner: Agent) -> None:
    if recovery.check_alive(store, owner):
        raise RefusedError(f"a live agent is already named {owner.name}; choose another name")


def mailbox(store: Store, kind: AgentKind, name: str, agent_id: str | None = None) -> Agent:
    """A mailbox that no session reads yet. It takes over from an exited agent of that name."""
    owner = registry.named(store, registry.check_name(name))
    if owner is None:
        agent_id = agent_id or f"agent-{os.urandom(4).hex()}"
        return registry.create(store, kind, agent_id, name)
    if not (owner.kind == "script" and recovery.check_alive(store, owner) and not owner.process):
        _require_exited(store, owner)
    if kind != owner.kind:
        recovery.forget_moves(store, owner)
    registry.update(store, owner, kind=kind, status="live", activity="idle", **_NO_SESSION)
    if agent_id:
        registry.add_alias(store, owner, agent_id)
    return owner


def carry_over(current: Store, restored: Store) -> None:
    """Gives a restored database the agents that run now, each with its name and its groups."""
    for agent in registry.listed(current):
        if agent.kind == "remote":
            continue
        own = registry.find(restored, agent.agent_id)
        if (namesake := registry.named(restored, agent.name)) and namesake != own:
            registry.update(restored, namesake, name_key=namesake.agent_id)
        own = own or registry.create(restored, agent.kind, agent.agent_id, agent.name)
        if namesake and namesake.agent_id != own.agent_id and not _runs_in(current, namesake):
            _merge(restored, namesake, own)
        columns = {k: v for k, v in vars(agent).items() if k not in ("number", "agent_id")}
        registry.update(restored, own, **columns | {"recap": agent.hooked})
        for alias in current.column(SQL["aliases"], agent_id=agent.agent_id):
            registry.add_alias(restored, own, alias)
        for group in registry.groups_of(restored, own):
            registry.leave(restored, own, group)
        for group in registry.groups_of(current, agent):
            registry.join(restored, own, group)


def _runs_in(store: Store, agent: Agent) -> bool:
    found = registry.find(store, agent.agent_id)
    return found is not None and found.agent_id == agent.agent_id and found.is_live


def register_script(
    store: Store, name: str | None, agent_id: str | None, *, pid: int | None, cwd: str | None
) -> Agent:
    """Makes or revives a script's mailbox. Given an id, it also records the caller's tmux pane."""
    agent = None
    if agent_id:
        agent = registry.find(store, agent_id) or registry.named(store, agent_id)
    if agent is None:
        agent_id = agent_id and registry.check_name(agent_id, "id")
        agent = mailbox(store, "script", name or agent_id or "", agent_id)
    elif agent.kind != "script":
        raise RefusedError(f"{agent.name} is not a script's mailbox; choose another id")
    elif name:
        agent = take_name(store, agent, name)
    stamp = processes.stamp(pid)
    if pid and not stamp:
        raise RefusedError(f"no process {pid} can be seen from here; leave out --pid")
    registry.update(
        store, agent, status="live", last_seen=store.now, cwd=cwd, pid=pid, process=stamp
    )
    server, pane = tmux.here()
    if agent_id and pane:
        store.run(SQL["free_pane"], pane=pane, tmux=server)
        registry.update(store, agent, tmux=server, pane=pane)
    return agent
