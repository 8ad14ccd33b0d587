"""Starts a child agent in tmux. Its brief reaches it as mail, never through a shell or keys."""

from __future__ import annotations

import json
import os
import shlex
import tempfile
import time
from pathlib import Path

from bus import hosts, sessions, settings
from bus.agents import registry
from bus.agents.model import SYSTEM, Agent
from bus.errors import BusError, LimitError, UsageError
from bus.fast.record import Record
from bus.messages import children, finish, receive, recovery, storage
from bus.messages.model import MAX_UNREAD, Draft, Message
from bus.store.database import Store
from bus.system import folders, processes, tmux
from bus.wake import nudge
from bus.workers import worktrees
from bus.workers.launchers.tmux import TmuxLauncher

MAX_DEPTH = 4
MAX_CHILDREN = 16
_HANDOVER = 10  # Seconds that the supervisor has to report in.


class Order(Record):
    name: str
    job: Draft
    cwd: str | None
    worktree: bool
    host: str
    close: bool
    host_arguments: list[str]


class Delegated(Record):
    message: Message
    """The job."""
    child: children.Child
    remarks: list[str]


def start(store: Store, parent: Agent, session: Agent | None, order: Order) -> Delegated:
    """`session` is the host session around the caller, whose permissions bound the child's."""
    storage.check(order.job)
    folder = folders.absolute(os.path.expanduser(order.cwd or "."))
    if not os.path.isdir(folder):
        raise UsageError(f"{folder} is not a folder; correct --cwd")
    command = _command(session, order, folder)  # A refusal comes now, before anything is stored.
    repository = worktrees.repository(folder) if order.worktree else None
    remarks = []
    with store.write():
        job, child = _enlist(store, parent, order, folder)
    try:
        if repository:
            if worktrees.is_dirty(repository):
                remarks.append("your uncommitted changes are not in the child's worktree")
            root, branch = worktrees.add(repository, f"{order.name}-{job}")
            folder = worktrees.counterpart(folder, repository, root)
            try:
                command = _command(session, order, folder)  # It has no untracked rules, for one.
            except BusError:
                worktrees.discard(repository, root, branch)
                raise
            with store.write():
                children.set_worktree(store, job, root, branch)
        _launch(store, job, child, order, folder, command)
    except BusError as error:
        with store.write():  # The caller gets this error, so it needs no outcome as well.
            finish.cancel(store, parent, storage.get(store, job))
            recovery.mark_dead(store, child, "could not be started")
        if (left := children.of_job(store, job)) and left.worktree:
            error.args = (f"{error}. Its unused worktree is {left.worktree}",)
        raise
    placed = children.of_job(store, job)
    assert placed and placed.window
    if not tmux.here()[0]:
        remarks.append(
            f"to watch it: tmux attach -t {shlex.quote(placed.window.rpartition(':')[0])}"
        )
    return Delegated(message=storage.get(store, job), child=placed, remarks=remarks)


def _command(session: Agent | None, order: Order, folder: str) -> list[str]:
    host = hosts.get(order.host)
    mode = hosts.get(session.host).permission_of(session) if session else None
    program, *options = host.launch(order.name, mode, order.host_arguments, nudge.BRIEF)
    limits = hosts.get(session.host).limits_of(session, host, folder) if session else []
    return [program, *limits, *options]


def _launch(
    store: Store, job: int, child: Agent, order: Order, folder: str, command: list[str]
) -> None:
    """The command goes by file, since tmux takes 16 KB at most; and not in the state folder."""
    os.makedirs(settings.folder(), 0o700, exist_ok=True)
    facts = {"path": store.path, "job": job, "caller": os.getpid(), "command": command}
    descriptor, orders = tempfile.mkstemp(dir=settings.folder(), prefix="launch-")
    try:
        with open(descriptor, "w", encoding="utf-8") as file:
            json.dump(facts | {"host": order.host, "close": order.close}, file)
        supervisor = processes.calling("bus.workers.supervisor:main", orders)
        window = TmuxLauncher().start(order.name, job, folder, supervisor)
        with store.write():
            children.set_window(store, job, window)
        _await_handover(store, child)
    finally:
        Path(orders).unlink(missing_ok=True)


def _enlist(store: Store, parent: Agent, order: Order, folder: str) -> tuple[int, Agent]:
    recovery.recover(store, everyone=True)
    as_child = children.of_agent(store, parent.agent_id)
    depth = as_child.depth + 1 if as_child else 1
    if depth > MAX_DEPTH:
        raise LimitError(f"delegation is limited to {MAX_DEPTH} levels; do this job yourself")
    if children.count_live(store, parent.agent_id) >= MAX_CHILDREN:
        raise LimitError(
            f"{parent.name} is at the limit of {MAX_CHILDREN} live children; close a finished "
            "one's window, or delegate with --close"
        )
    child = sessions.mailbox(store, "session", order.name)
    if children.of_agent(store, child.agent_id):
        stale = storage.get_all(store, receive.unread_ids(store, child.agent_id, limit=MAX_UNREAD))
        why = "it was for an earlier child of that name"
        for message in stale:
            finish.overrule(store, registry.get(store, SYSTEM), message, "cancelled", why)
    # Until the supervisor takes over, this process stands for the child, so that its death
    # at any point still gives the parent an outcome.
    stand_in = {"pid": os.getpid(), "process": processes.stamp(os.getpid())}
    registry.update(store, child, armed=1, awaits_brief=1, host=order.host, cwd=folder, **stand_in)
    job = storage.insert(store, parent.agent_id, child, order.job)
    children.add(store, job, child.agent_id, parent.agent_id, depth)
    return job, child


def _await_handover(store: Store, child: Agent) -> None:
    """The supervisor copies this process's environment, so it must live until then."""
    end = time.monotonic() + _HANDOVER
    with store.signals.listen(child.agent_id) as listener:
        while time.monotonic() < end:
            now = registry.get(store, child.agent_id)
            if now.pid != os.getpid() or not now.is_live:
                return
            listener.wait(0.5)
    with store.write():
        recovery.mark_dead(store, registry.get(store, child.agent_id), "was not launched by tmux")
