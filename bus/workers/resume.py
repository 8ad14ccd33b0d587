"""`bus resume`: starts an exited agent again. All that it is started with comes from its record."""

import os
import time
from dataclasses import replace

from bus import hosts
from bus.agents import registry
from bus.agents.model import Agent
from bus.errors import BusError, RefusedError, UsageError
from bus.fast.record import Record
from bus.launch_records import LaunchRecord
from bus.messages import children, finish, storage
from bus.messages.model import Draft, Message
from bus.store.database import Store
from bus.system import environment, processes
from bus.workers.child import launchers, start
from bus.workers.child.assignment import Assignment
from bus.workers.landing import branches
from bus.workers.options import Options, Terms, resolve
from bus.workers.worktrees import format_2, repository, setup
from bus.workers.worktrees import worktree as worktrees
from bus.workers.worktrees.worktree import Worktree

_TIME_TO_EXIT = 5  # Seconds that a host's process may live on after its last hook.


class Resumed(Record):
    name: str
    window: str | None
    unread: int
    message: Message | None
    """The job, if it was given one."""
    remarks: list[str]


def resume(
    store: Store,
    parent: Agent,
    session: Agent | None,
    agent: Agent,
    record: LaunchRecord,
    job: Draft | None,
    options: Options,
    *,
    close: bool,
    keeps_terms: bool,
) -> Resumed:
    old = record.as_child.get("worktree")
    agent = _once_exited(store, agent, record)
    _require_exited(agent, record)
    if not hosts.get(record.host).launching.can_continue(record.session_id):
        raise RefusedError(
            f"{agent.name}'s host has kept no conversation of it; start a new session by that "
            "name, which gets its mail"
        )
    terms = _terms(store, session, record, old, job, options, keeps_terms)
    worktree = _worktree(old, terms) if old else None
    folder = f"{record.cwd}"
    if not os.path.isdir(folder):
        raise RefusedError(f"{agent.name} worked in {folder}, which is gone; make it again")
    host_options = _host_options(session, record, terms, folder)
    with store.write():
        agent = registry.get(store, agent.agent_id)
        _require_exited(agent, record)
        start.depth_below(store, parent)
        state = {"status": "live", "armed": 1, "awaits_brief": 1, "is_paused": 0, "wakes": 0}
        registry.stand_in(store, agent, session_id=record.session_id, recap=1, **state)
        unread, number = registry.unread(store, agent.agent_id), None
        if job:
            number = storage.insert(store, parent.agent_id, agent, job.but(project=terms.project))
            start.enlist(store, number, agent, parent, terms)
            if worktree:
                children.update(store, number, worktree=worktree.folder, branch=worktree.branch)
    assignment = Assignment(
        database=store.path,
        job=number or 0,
        agent_id=agent.agent_id,
        name=agent.name,
        parent=record.as_child.get("parent") or (session.agent_id if session else None),
        terms=terms,
        folder=folder,
        worktree=worktree,
        is_continuing=True,
        host_options=host_options,
        env=environment.for_program(),
        closes=close or terms.is_headless,
        is_pooled=False,
        session_id=record.session_id,
    )
    try:
        window = start.hand_over(
            store, assignment, launchers.launcher(is_headless=terms.is_headless)
        )
    except BusError:
        with store.write():
            if number:
                finish.cancel(store, parent, storage.get(store, number))
            start.give_up(store, agent)
        raise
    message = storage.get(store, number) if number else None
    return Resumed(
        name=agent.name, window=window, unread=unread, message=message, remarks=terms.remarks
    )


def _once_exited(store: Store, agent: Agent, record: LaunchRecord) -> Agent:
    """Waits out an exit that has begun. The process may end before its row says so, or after."""
    give_up = time.monotonic() + _TIME_TO_EXIT * (not registry.is_running(agent))
    while _lives(agent, record) and time.monotonic() < give_up:
        time.sleep(0.02)
        with store.read():
            agent = registry.get(store, agent.agent_id)
    return agent


def _lives(agent: Agent, record: LaunchRecord) -> bool:
    return agent.is_live or bool(processes.is_running(record.pid, record.process))


def _require_exited(agent: Agent, record: LaunchRecord) -> None:
    if _lives(agent, record):
        raise RefusedError(
            f"{agent.name} is running; write to it with `bus send --to {agent.name}`"
        )


def _terms(
    store: Store,
    session: Agent | None,
    record: LaunchRecord,
    old: dict[str, str] | None,
    job: Draft | None,
    options: Options,
    keeps_terms: bool,
) -> Terms:
    if (
        options.cwd
        or options.base
        or (not old and (options.worktree or options.into or options.review))
    ):
        raise UsageError(
            "an agent is resumed in its old folder; leave out --cwd, --base and --worktree, "
            "and --into and --review unless that was a worktree of bus's"
        )
    if job:
        storage.check(job)
    folder = record.as_child["folder"] if old else record.cwd
    if not os.path.isdir(folder or ""):
        raise RefusedError(f"it worked in {folder}, which is gone; make that folder again")
    options = replace(options, host=record.host, acp=None, cwd=folder, worktree=bool(old))
    if job and keeps_terms:
        had = record.as_child.get("chosen") or {"into": old and old["into"]}
        had["sandbox"] = options.sandbox and (had.get("sandbox", True) or session is not None)
        given = {name: getattr(options, name) for name in ("check", "into", "review")}
        options = replace(options, **had | {name: each for name, each in given.items() if each})
    terms = resolve(store, session, options, record.as_child.get("command"))
    if not job and (terms.is_checked or terms.timeout or terms.limits.caps):
        raise UsageError(
            "a check, a landing, a timeout or a cap needs a job; give one after the name"
        )
    kept = [
        f"{name}: {value}"
        for name in ("check", "into", "review")
        if (value := getattr(options, name))
    ]
    terms.remarks[:] = [", ".join(kept)] if kept else []
    return terms


def _worktree(old: dict[str, str], terms: Terms) -> Worktree:
    """Returns the agent's worktree, which is made again if it has been removed."""
    root, folder, into = old["root"], old["folder"], terms.into or old["into"]
    if terms.into:
        branches.bring_up_to_date(terms)
    format_2.adopt(root)
    if not (kept := worktrees.find(root, folder)):
        base = (into and repository.tip(root, into)) or f"{terms.base}"
        kept = worktrees.add_again(root, folder, old["branch"], base, into)
        setup.copy_ignored(kept, terms.include)
    kept.into = into
    kept.save()
    return kept


def _host_options(
    session: Agent | None, record: LaunchRecord, terms: Terms, folder: str
) -> list[str]:
    """Returns options for the narrower of the agent's old permissions and its caller's."""
    host = hosts.get(record.host)
    if session is None:
        return host.permissions.resumed_options(record, None, [], terms.host_arguments)
    own = hosts.get(session.host)
    limits = own.permissions.limits_of(session, host, folder)
    return host.permissions.resumed_options(
        record, own.permissions.permission_of(session), limits, terms.host_arguments
    )
