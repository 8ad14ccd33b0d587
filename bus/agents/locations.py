"""Finds agents by where they are: a tmux window, a folder, a repository. All is read afresh."""

import os
import re
from functools import cache

from bus.agents import registry
from bus.agents.model import Agent
from bus.system import git, tmux


def _present(candidates: list[Agent]) -> list[Agent]:
    return [a for a in candidates if registry.is_running(a)]


def windows(candidates: list[Agent]) -> list[tuple[Agent, tmux.Pane]]:
    """Where each agent's pane is now. A linked window is listed once for each of its sessions."""
    panes = cache(tmux.panes)
    return [
        (agent, pane)
        for agent in candidates
        if agent.tmux and agent.pane
        for pane in panes(agent.tmux)
        if pane.pane == agent.pane
    ]


def in_window(candidates: list[Agent], target: str) -> list[Agent]:
    """`session:window`, or a window of the caller's own tmux session. Names beat indexes."""
    server, own_pane = tmux.here()
    session, colon, window = target.partition(":")
    if colon:
        placed = [(a, p) for a, p in windows(_present(candidates)) if p.session == session]
        placed = [(a, p) for a, p in placed if a.tmux == server] or placed
    elif server:
        window, own = target, {p.session for p in tmux.panes(server) if p.pane == own_pane}
        neighbours = _present([agent for agent in candidates if agent.tmux == server])
        placed = [(a, p) for a, p in windows(neighbours) if p.session in own]
    else:
        return []
    matches = [a for a, p in placed if p.window_name == window] or [
        a for a, p in placed if p.window_index == window
    ]
    return list({agent.agent_id: agent for agent in matches}.values())


def in_folder(candidates: list[Agent], target: str) -> list[Agent]:
    return [
        agent
        for agent in _present(candidates)
        if agent.is_session and os.path.basename(agent.cwd or "").casefold() == target.casefold()
    ]


def in_project(candidates: list[Agent], folder: str) -> list[Agent]:
    """Agents in this repository, its worktrees, and clones of the same origin."""
    marks = cache(_project_marks)
    return [agent for agent in candidates if agent.cwd and marks(agent.cwd) & marks(folder)]


def _project_marks(folder: str) -> set[str]:
    common = git.common_folder(folder)
    if not common:
        return {os.path.realpath(folder)}
    origin = git.ask(folder, "config", "--get", "remote.origin.url")
    if origin and ":" not in origin.partition("/")[0]:  # A path, which may be relative.
        origin = os.path.join(os.path.dirname(common), os.path.expanduser(origin))
    return {_repository(mark) for mark in (common, origin) if mark}


def _repository(address: str) -> str:
    """One spelling for `git@host:team/app.git`, `https://host/team/app` and their like."""
    bare = re.sub(r"/?\.git$", "", address.removeprefix("file://").rstrip("/"))
    if bare.startswith("/"):
        return os.path.realpath(bare)
    return re.sub(r"^(?:[\w+]+://)?(?:[^@/]+@)?([^:/]+)(?::\d+/|[:/])", r"\1/", bare).casefold()
