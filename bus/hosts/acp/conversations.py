"""Keeps what a session's next process must know of its conversation, outside the state folder."""

from __future__ import annotations

from bus.fast.record import Record
from bus.hosts import OF_ANY_COMMAND, journal


class Conversation(Record):
    id: str | None = None
    """The agent's own id for it, if the agent can continue it."""
    cost_usd: float | None = None
    tokens: int = 0
    """With `cost_usd`, the running totals that the agent last gave."""


def _path(session_id: str) -> str:
    """A journal of its own, so that a long turn cannot bury it and it is pruned with the rest."""
    return journal.path_of(OF_ANY_COMMAND, f"{session_id} conversation")


def of(session_id: str) -> Conversation:
    return Conversation(**next(journal.recent(_path(session_id)), {}).get("kept", {}))


def save(session_id: str, conversation: Conversation) -> None:
    journal.add(_path(session_id), {"type": "conversation", "kept": vars(conversation)})
