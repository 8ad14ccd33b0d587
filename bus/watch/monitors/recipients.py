"""Decides which agents get each watch monitor's mail, and tells them of those that do not run."""

import hashlib
from functools import cache

from bus import text
from bus.agents import locations, registry
from bus.agents.model import HUMAN, SYSTEM, Agent
from bus.messages import finish
from bus.store.database import Store
from bus.system import git
from bus.watch import event_mail, roots
from bus.watch.monitors import approval
from bus.watch.monitors.definition import Definition


class Recipients:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._present: list[Agent] = []
        self.roots: dict[str, list[Agent]] = {}
        """Each folder that declares monitors, and the agents that work under it."""
        self._in_repo: dict[tuple[str | None, str], bool] = {}
        self._subfolder = cache(_subfolder)
        self._told: dict[str, tuple[str, list[str]]] = {}

    def refresh(self) -> bool:
        """Reads the agents again. Returns True if one, or a monitors folder, came or went."""
        before = [(a.agent_id, a.cwd) for a in self._present], self.roots.keys()
        # A mailbox with no process would take the events that the next session should get.
        listed = [agent for agent in registry.listed(self._store) if agent.is_session or agent.pid]
        self._present, self.roots = list(filter(registry.is_running, listed)), {}
        roots_above = cache(roots.of_project)
        for agent in self._present:
            for root in roots_above(agent.cwd) if agent.cwd else ():
                self.roots.setdefault(root, []).append(agent)
        if self._present and (home := roots.of_user()):
            self.roots[home] = self._present
        return before != ([(a.agent_id, a.cwd) for a in self._present], self.roots.keys())

    def of(self, monitor: Definition, ready: list[Definition]) -> list[str]:
        """Returns a monitor's recipients, except those that have a nearer one with the same id."""
        if monitor.is_users:
            return [agent.agent_id for agent in self._present]
        own = {agent.agent_id for agent in self.roots[monitor.root]}
        served = {
            agent.agent_id
            for other in ready
            if other.id == monitor.id and not other.is_users
            for agent in self.roots[other.root]
            if agent.agent_id not in own or len(other.root) > len(monitor.root)
        }
        left = [agent for agent in self._present if agent.agent_id not in served]
        return [a.agent_id for a in left if a.agent_id in own or self._works_in(a, monitor.root)]

    def _works_in(self, agent: Agent, root: str) -> bool:
        """Whether the agent works at or below that folder, in any checkout of the repository."""
        if (pair := (agent.cwd, root)) not in self._in_repo:
            self._in_repo[pair] = bool(locations.in_project([agent], root))
        return self._in_repo[pair] and self._subfolder(agent.cwd).startswith(self._subfolder(root))

    def _is_served(self, monitor: Definition, ready: list[Definition]) -> bool:
        """Whether the monitor runs, here or as the same file in another worktree."""
        agent, subfolder = self.roots[monitor.root][0], self._subfolder
        copies = [each for each in ready if (each.id, each.digest) == (monitor.id, monitor.digest)]
        return monitor in copies or any(
            self._works_in(agent, each.root) and subfolder(each.root) == subfolder(monitor.root)
            for each in copies
        )

    def report_stopped(self, root: str, found: list[Definition], ready: list[Definition]) -> None:
        """Says once why monitors do not run, and withdraws that if unread when they do."""
        stopped = [monitor for monitor in found if not self._is_served(monitor, ready)]
        mark = _hash([(each.shown_path, each.problem, each.digest) for each in stopped])
        told = mark, [agent.agent_id for agent in self.roots[root]]
        if self._told.get(root) == told:
            return
        reasons = [f"{each.shown_path}: {_why_not_running(each)}" for each in stopped]
        more = [f"and {len(stopped) - 10} more"] if len(stopped) > 10 else []
        body = "These monitors are not running:\n" + event_mail.observed(reasons[:10] + more)
        if is_asking := any(monitor.front for monitor in stopped):
            body += (
                "\nOnly the user can approve them: `bus watch trust` there, in their own terminal."
            )
        subject, latest = f"{text.count(len(stopped), 'monitor')} not running", _hash(root)
        with self._store.write() as store:
            for agent in (*self.roots[root], registry.get(store, HUMAN)):
                is_human = agent.agent_id == HUMAN
                if is_asking if is_human else stopped:
                    urgency = "low" if is_human else "quiet"  # Nothing unapproved wakes an agent.
                    mail = subject, body, urgency
                    event_mail.send(store, SYSTEM, agent, *mail, latest=latest, once=mark)
                else:
                    finish.withdraw_labelled(store, SYSTEM, agent, latest)
        self._told[root] = told


def _why_not_running(monitor: Definition) -> str:
    changed = approval.what_changed(monitor)
    return monitor.problem or "is not approved" + (f"; {changed}" if changed else "")


def _subfolder(folder: str) -> str:
    """Returns the folder's path in its checkout, with a slash at the end; or "" at the top."""
    return git.ask(folder, "rev-parse", "--show-prefix") or ""


def _hash(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()
