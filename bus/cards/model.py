"""Cards and their columns."""

import os
from typing import Any, Final, Literal, Protocol

from bus.errors import UsageError
from bus.fast.record import Record
from bus.kinds import JobKind, Status
from bus.system import projects

Column = Literal["pending", "in_progress", "completed", "cancelled"]
PENDING: Final = "pending"
IN_PROGRESS: Final = "in_progress"
COMPLETED: Final = "completed"
CANCELLED: Final = "cancelled"
COLUMNS: tuple[Column, ...] = (PENDING, IN_PROGRESS, COMPLETED, CANCELLED)

ENDINGS = ("done", "failed", "cancelled", "expired")

State = Literal[
    Status, Column, "parked", "started", "asked", "waiting", "withheld", "assigned", "checking"
]
"""A job is `started` once a move has offered it, and a task is `asked` while its move is open."""

PARKED = "parked on the board"
"""The note of a parked job, which commands show."""

WINDOW = 2000
"""How many of the latest jobs in each final state are looked at, so that history costs nothing."""


class Card(Record):
    key: str
    """A job's id, or `task:LIST:N`."""
    kind: Literal[JobKind, "task"]
    column: Column
    state: State
    subject: str
    description: str
    sender: str | None
    agent: str | None
    """The name of the agent concerned, if there is one yet."""
    queue: str | None
    project: str | None
    note: str | None
    """The start of its result, of why it ended, or of its worker's last word on it."""
    ts: int
    """When it last changed."""
    agent_id: str | None
    version: str
    """Changes with its state, its worker and its try. An action can be made to depend on it."""
    moves: list[Column]
    """The columns to which it can be moved."""
    can_retry: bool
    priority: int
    tries: int
    tries_used: int
    after: list[int]
    """The jobs that it still waits for."""
    retried_as: int | None
    report: dict[str, Any] | None
    spent: dict[str, float]
    """Its `seconds`, `tokens` and `cost_usd`, if known, with those of the jobs that it retries."""
    must_land: bool
    failed_with: int | None
    """The job whose end kept this one from running."""
    holds_up: int
    """How many jobs have failed with this one."""
    waits_for: str | None
    """What keeps it from going on, if its state does not say."""


class Moved(Record):
    key: str
    """The card's key now: a job that is taken up again is a new job."""
    detail: str
    """What happens next, in words."""


def parse_column(name: str) -> Column:
    if name not in COLUMNS:
        raise UsageError(f"unknown column {name!r}; use one of {', '.join(COLUMNS)}")
    return name


def move_key(column: Column) -> str:
    """Returns a `key` for a move's message, which stores its column. A key must be unique."""
    return f"{column} {os.urandom(8).hex()}"


def label(key: str | int) -> str:
    """Returns the `latest` label of a card's moves, by which each withdraws the one before."""
    return f"bus-board {key}"


class _Placed(Protocol):
    cwd: str | None

    @property
    def status(self) -> str: ...


def project_of(agent: _Placed | None) -> str | None:
    """Returns the name of its project or, outside any, of its folder.

    An agent that has gone with its folder has none, since that was most likely a worktree.
    """
    if not (agent and agent.cwd and (agent.status == "live" or os.path.isdir(agent.cwd))):
        return None
    return projects.name(projects.of(agent.cwd) or agent.cwd)
