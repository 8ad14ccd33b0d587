"""Caps on what children may spend, and the count of what they have.

A cap's limit comes from the process that set it, or from a file that a supervisor wrote. Only the
running total is in the database.
"""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from bus import text
from bus.agents.model import Agent
from bus.store.database import Store, queries
from bus.workers import private

SQL = queries(__file__)

_FILE = "limits.json"
_MINUTE = 60_000
_CARRIED, _KEPT = 12 * 60, 90 * 24 * 60  # Minutes.


@dataclass(frozen=True)
class Cap:
    name: str
    cost_usd: float | None
    tokens: int | None
    ledger: str | None = None
    """If set, the cap counts only what that ledger shows from the minute `since` on."""
    since: int = 0


@dataclass
class Limits:
    """What binds a child, and so every child that it starts."""

    caps: list[Cap] = field(default_factory=list)
    branches: list[str] = field(default_factory=list)
    """Where its own or its ancestors' work lands, case-folded."""
    checkout: str | None = None
    """Where the user's `bus.toml` is, since the one in a child's worktree is the child's."""
    ledgers: list[str] = field(default_factory=list)
    """The ledgers of the pools that it works for. Each is for one queue in one project."""

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Limits":
        limits = cls(**fields)
        limits.caps = [Cap(**cap) for cap in fields["caps"]]
        return limits

    def save(self, folder: Path) -> None:
        (folder / _FILE).write_text(json.dumps(asdict(self)))


def limits_of(database: str, session: Agent | None) -> Limits:
    """Returns the limits that the session's supervisor recorded, if it is a child."""
    path = private.folder_of(database, session.agent_id) / _FILE if session else None
    return Limits.from_json(json.loads(path.read_bytes())) if path and path.exists() else Limits()


def add(store: Store, limits: Limits, tokens: int, cost_usd: float) -> None:
    names = [cap.name for cap in limits.caps if not cap.ledger]
    for name in names + [_entry(ledger, store.now // _MINUTE) for ledger in {*limits.ledgers}]:
        store.run(SQL["add"], cap=name, tokens=tokens, cost_usd=cost_usd)


def _entry(ledger: str, minute: int) -> str:
    return f"{ledger} {minute:012}"


def _spent(store: Store, first: str, last: str) -> tuple[int, float]:
    [(tokens, cost_usd)] = store.rows(SQL["spent"], first=first, last=last)
    return tokens, cost_usd


def _in_ledger(store: Store, ledger: str, since: int) -> tuple[int, float]:
    return _spent(store, _entry(ledger, since), f"{ledger} ~")


def open_ledger(
    store: Store, limits: Limits, ledger: str, own: Cap | None, *, carries: bool
) -> str | None:
    """Enters a pool's spending in the ledger. Returns a remark on what earlier pools spent.

    If it `carries`, its `own` cap counts that too, so that a restart does not renew it.
    """
    limits.ledgers.append(ledger)
    minute = store.now // _MINUTE
    store.run(SQL["prune"], first=_entry(ledger, 0), last=_entry(ledger, minute - _KEPT))
    if not own:
        return None
    if carries:
        limits.caps[limits.caps.index(own)] = replace(own, ledger=ledger, since=minute - _CARRIED)
    tokens, cost_usd = _in_ledger(store, ledger, minute - _CARRIED)
    if not (cost_usd if own.cost_usd else tokens):
        return None
    amount = text.dollars(cost_usd) if own.cost_usd else text.count(tokens, "token")
    fate = (
        "counts toward the cap, since this one has no terminal"
        if carries
        else "does not count toward this cap"
    )
    return f"earlier pools spent {amount} on this queue in the last 12 hours, which {fate}"


def reached(store: Store, caps: list[Cap]) -> str | None:
    """Says which cap has been reached, if one has."""
    for cap in caps:
        tokens, cost_usd = (
            _in_ledger(store, cap.ledger, cap.since)
            if cap.ledger
            else _spent(store, cap.name, cap.name)
        )
        if cap.cost_usd and cost_usd >= cap.cost_usd:
            return f"the cap of {text.dollars(cap.cost_usd)} was reached"
        if cap.tokens and tokens >= cap.tokens:
            return f"the cap of {text.count(cap.tokens, 'token')} was reached"
    return None
