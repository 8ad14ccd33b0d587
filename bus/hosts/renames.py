"""Renaming a session runs no hook, so whoever needs its present name has to look."""

from __future__ import annotations

from bus import hosts, sessions
from bus.agents import registry
from bus.errors import BusError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.store.database import Store


def follow(store: Store) -> bool:
    """Call outside a transaction. Returns whether any name has changed."""
    has_changed = False
    for agent in registry.listed(store):
        title = hosts.get(agent.host).title_of(agent) if agent.hooked else None
        if title and title != agent.title:
            try:
                with store.write():
                    sessions.follow_title(store, registry.get(store, agent.agent_id), title)
                has_changed = True
            except BusError:
                continue  # Its user is told at the next prompt.
    return has_changed
