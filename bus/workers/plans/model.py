"""A plan, as its readers give it."""

from dataclasses import dataclass, field
from typing import Any

from bus.errors import LimitError, UsageError

MOST_JOBS = 10_000


@dataclass
class Item:
    line: int
    key: str
    title: str
    own_text: str
    """What the plan says of this job alone."""
    subject: str = ""
    body: str = ""
    is_ticked: bool = False
    names: list[str] = field(default_factory=list)
    """The keys of the jobs that it says it needs."""
    keeps_order: bool = True
    """It also comes after all that stand before it."""
    side_by_side: int | None = None
    """Neighbours with the same number here do not wait for each other."""
    fields: dict[str, Any] = field(default_factory=dict)
    """Further fields for its message, such as `priority`."""


@dataclass
class Plan:
    name: str
    """For its queue and its branch."""
    items: list[Item]
    remarks: list[str]


def fault(line: int, words: str) -> UsageError:
    return UsageError(f"line {line}: {words}")


def require_room(jobs: int) -> None:
    if jobs > MOST_JOBS:
        raise LimitError(f"it has over {MOST_JOBS:,} jobs; split it")
