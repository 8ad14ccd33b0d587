"""Caps on what children may spend, and the count of what they have.

A cap's limit comes from the process that set it, or from a file that a supervisor wrote. Only the
running total is in the database.
"""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from bus import text
from bus.agents.model import Agent
from bus.store.database import Store, queries
from bus.workers import private

SQL = queries(__file__)

_FILE = "limits.json"


@dataclass(frozen=True)
class Cap:
    name: str
    cost_usd: float | None
    tokens: int | None


@dataclass
class Limits:
    """What binds a child, and so every child that it starts."""

    caps: list[Cap] = field(default_factory=list)
    branches: list[str] = field(default_factory=list)
    """Where its own or its ancestors' work lands, case-folded."""
    checkout: str | None = None
    """Where the user's `bus.toml` is, since the one in a child's worktree is the child's."""

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Limits":
        return cls([Cap(**cap) for cap in fields["caps"]], fields["branches"], fields["checkout"])

    def save(self, folder: Path) -> None:
        (folder / _FILE).write_text(json.dumps(asdict(self)))


def limits_of(database: str, session: Agent | None) -> Limits:
    """Returns the limits that the session's supervisor recorded, if it is a child."""
    path = private.folder_of(database, session.agent_id) / _FILE if session else None
    return Limits.from_json(json.loads(path.read_bytes())) if path and path.exists() else Limits()


def add(store: Store, caps: list[Cap], tokens: int, cost_usd: float) -> None:
    for cap in caps:
        store.run(SQL["add"], cap=cap.name, tokens=tokens, cost_usd=cost_usd)


def reached(store: Store, caps: list[Cap]) -> str | None:
    """Says which cap has been reached, if one has."""
    for cap in caps:
        for tokens, cost_usd in store.rows(SQL["spent"], cap=cap.name):
            if cap.cost_usd and cost_usd >= cap.cost_usd:
                return f"the cap of {text.dollars(cap.cost_usd)} was reached"
            if cap.tokens and tokens >= cap.tokens:
                return f"the cap of {text.count(cap.tokens, 'token')} was reached"
    return None
