"""Marks the notices about an agent's dialogs, so that they are withdrawn when a dialog closes."""

from __future__ import annotations

from bus.messages import states
from bus.store.database import queries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.agents.model import Agent
    from bus.store.database import Store

SQL = queries(__file__)

_ROLE = "dialog-"


def label(agent: Agent, mark: str) -> str:
    """Returns the `latest` label of the notices about one dialog."""
    return f"dialog {agent.number} {mark}"


def role(mark: str) -> str:
    """Returns the role in which a hook listens on its agent's topic while it waits at a dialog."""
    return _ROLE + mark


def waited_at(store: Store, agent: Agent) -> set[str]:
    """Returns the marks of the agent's dialogs whose hooks are waiting."""
    roles = store.signals.roles(agent.agent_id)
    return {each.removeprefix(_ROLE) for each in roles if each.startswith(_ROLE)}


def withdraw_closed(store: Store, agent: Agent) -> None:
    still_open = {label(agent, mark) for mark in waited_at(store, agent)}
    unread = store.rows(SQL["unread"], labels=label(agent, "*"))
    if closed := [notice for notice, its_label in unread if its_label not in still_open]:
        states.end(store, closed, "cancelled", note="the dialog has closed")
