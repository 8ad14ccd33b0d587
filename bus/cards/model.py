"""Cards, their columns, and the words of a move."""

from __future__ import annotations

import os
from typing import Protocol

from bus.fast.record import Record

PENDING, IN_PROGRESS, COMPLETED, CANCELLED = "pending", "in_progress", "completed", "cancelled"
COLUMNS = (PENDING, IN_PROGRESS, COMPLETED, CANCELLED)

VERBS = {PENDING: "Park", IN_PROGRESS: "Start", COMPLETED: "Done", CANCELLED: "Abandon"}
"""The first word of a move's subject, by the column that the card was moved to."""

PARKED = "parked on the board"
"""The note of a parked job, for those who meet it away from the board."""

WINDOW = 2000
"""How many of the latest jobs in each final state are looked at, so that history costs nothing."""


class Card(Record):
    key: str
    """A job's id, or `task:LIST:N`."""
    kind: str
    """direct, queued, delegated or task"""
    column: str
    state: str
    """A job's status, or parked, started (offered, but unread) or asked (a task's move is open)"""
    subject: str
    description: str
    sender: str | None
    agent: str | None
    """The name of the agent concerned, if there is one yet."""
    queue: str | None
    project: str | None
    note: str | None
    ts: int
    """When it last changed."""


class Moved(Record):
    key: str
    """The card's key now: a job that is taken up again is a new job."""
    detail: str
    """What happens next, in words."""


def label(key: str | int) -> str:
    """Marks a message as a move of this card, which the card's next move withdraws."""
    return f"bus-board {key}"


class _Placed(Protocol):
    cwd: str | None


def project_of(agent: _Placed | None) -> str | None:
    return os.path.basename(agent.cwd) if agent and agent.cwd else None
