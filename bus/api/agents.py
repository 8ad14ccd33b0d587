"""Agents, groups and upkeep."""

from __future__ import annotations

import os

from bus import text
from bus.agents import registry
from bus.api import caller
from bus.api.connection import Connection
from bus.errors import UsageError
from bus.messages import addressing, recovery
from bus.system import folders

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.agents.model import Agent
    from bus.api.roster import AgentInfo
    from bus.text import Duration


class AgentsApi(Connection):
    def _describe(self, agent: Agent) -> AgentInfo:
        from bus.api import roster

        return roster.describe(self.store, self._as_it_is(agent))

    def whoami(self) -> AgentInfo:
        """Describes the caller."""
        with self._recovered():
            return self._describe(self.me)

    def agent(self, target: str) -> AgentInfo:
        """The one agent that `target` would address."""
        with self._recovered() as store:
            return self._describe(addressing.one(store, target))

    def agents(self, *, everyone: bool = False) -> list[AgentInfo]:
        """Lists live agents, and exited ones with a request or job waiting; or else `everyone`."""
        self._follow_renames()
        with self._recovered(everyone=True) as store:
            listed = registry.listed(store, everyone=everyone)
            listed += [] if everyone else recovery.awaited_but_exited(store)
            return [self._describe(agent) for agent in listed]

    def register(
        self,
        name: str | None = None,
        *,
        script: bool = False,
        pid: int | None = None,
        cwd: str | None = None,
        alias: str | None = None,
    ) -> AgentInfo:
        """In a host session, names it. Elsewhere, or with `script`, makes a mailbox.

        If this `Bus` was opened with a `me` that does not exist yet, that becomes the mailbox's
        id. With `pid`, the mailbox counts as exited once that process has. `alias` is one
        more id that addresses it.
        """
        from bus import sessions

        own = None if script else caller.session_agent(self.store)
        named = self._named or os.environ.get("BUS_AGENT_ID")
        if not name and not named:
            raise UsageError("give the name to register, as in `bus register --name reviewer`")
        with self.store.write() as store:
            known = addressing.identify(store, named) if named else None
            if known and known.is_session:
                own = self.me  # Refuses another session's name.
            elif named:
                own = None
            if own:
                agent = registry.get(store, own.agent_id)
                agent = sessions.take_name(store, agent, name) if name else agent
            else:
                folder = folders.absolute(cwd) if cwd else folders.current()
                agent = sessions.register_script(store, name, named, pid=pid, cwd=folder)
                if alias and not addressing.identify(store, registry.check_name(alias, "alias")):
                    registry.add_alias(store, agent, alias)
            return self._describe(agent)

    def join(self, group: str) -> list[str]:
        """Joins the group, and so its queue. Returns the caller's groups."""
        with self._write() as store:
            registry.join(store, self.me, group)
            return registry.groups_of(store, self.me)

    def leave(self, group: str) -> list[str]:
        """Leaves the group, and returns the caller's others."""
        with self._write() as store:
            registry.leave(store, self.me, group)
            return registry.groups_of(store, self.me)

    def backup(self, file: str | os.PathLike[str]) -> str:
        """Copies the database to the file, and returns its path. `bus.restore` brings it back."""
        from bus import backups

        return backups.backup(self.store, file)

    def gc(self, *, keep: Duration = recovery.KEEP / 1000) -> dict[str, int]:
        """Recovers what is overdue, and deletes finished messages older than `keep`."""
        from bus import launch_records
        from bus.hosts import journal
        from bus.messages import search
        from bus.workers import private
        from bus.workers.landing import record

        age = text.milliseconds(keep, "keep")
        found = recovery.recover_if_needed(self.store, everyone=True)
        found["pruned"] = recovery.prune(self.store, age)
        launch_records.prune(self.store)
        journal.prune()
        search.finish_index(self.store)
        private.remove_leftovers()
        record.prune()
        return found
