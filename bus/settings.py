"""The user's settings. They live outside the state folder, which sandboxed agents can write."""

from __future__ import annotations

import os

from bus import text
from bus.errors import BusError
from bus.fast.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Budget(Record):
    turns: int = 30
    refill: int = 120_000
    ceiling: int = 200


class Settings(Record):
    always_wake: bool = False
    tmux_wake: bool = False
    delegate_past_rules: bool = False
    hold_mail: bool = True
    notify: tuple[str, ...] = ()
    worktrees: str | None = None
    """The folder in which worktrees are made, if not beside their repository."""
    remind_after: int = 1_800_000
    """For how long a child may show no sign of work."""
    deny_after: int = 600_000
    """For how long a dialog in a pool waits for an answer."""
    budget: Budget
    budgets: dict[str, Budget]
    """For single agents, by case-folded name."""


def folder() -> str:
    return os.path.join(os.path.expanduser("~"), ".config", "bus")


def private_folder() -> str:
    """Returns where bus keeps its records of children, which no sandbox may write either."""
    return os.path.join(os.path.expanduser("~"), ".local", "state", "bus")


def private_path(kind: str, *keys: str) -> str:
    """Returns the place in that folder for one kind of record, with a level for each key."""
    return os.path.join(private_folder(), kind, *map(file_name, keys))


def file_name(key: str) -> str:
    """Returns 32 hex digits for any text. Loading hashlib would slow a hook by a tenth."""
    return f"{int.from_bytes(b'1' + os.fsencode(key)) % 0xD1342543DE82EF959E3779B97F4A7C55:032x}"


def path() -> str:
    return os.path.join(folder(), "config.toml")


def stamp() -> int:
    """Changes whenever the file does, and costs far less than reading it."""
    try:
        return os.stat(path()).st_mtime_ns
    except FileNotFoundError:
        return 0


def load() -> Settings:
    if not stamp():
        return Settings(budget=Budget(), budgets={})
    import tomllib

    try:
        with open(path(), encoding="utf-8-sig") as file:
            return _settings(tomllib.loads(file.read()))
    except UnicodeDecodeError:
        raise BusError(f"{path()} is not UTF-8 text", fix="save it as UTF-8") from None
    except (ValueError, OSError, RecursionError, BusError) as error:
        raise BusError(f"{path()}: {error}", fix="correct it (see docs/settings.md)") from None


def _settings(table: dict[str, Any]) -> Settings:
    switches = dict.fromkeys(("always_wake", "tmux_wake", "delegate_past_rules", "hold_mail"), bool)
    spans = {name: table.pop(name) for name in ("remind_after", "deny_after") if name in table}
    spans = {name: max(1, text.milliseconds(value, name)) for name, value in spans.items()}
    _check(
        table,
        "",
        **switches,
        remind_after=str,
        deny_after=str,
        notify=list,
        worktrees=str,
        budget=dict,
    )
    if "worktrees" in table:
        table["worktrees"] = os.path.expanduser(table["worktrees"])
        if not os.path.isabs(table["worktrees"]) or "\0" in table["worktrees"]:
            raise ValueError("worktrees must be a folder that starts with / or ~")
    shared = table.pop("budget", {})
    by_name = shared.pop("agents", {})
    _check({"agents": by_name}, "budget.", agents=dict)
    _check(by_name, "budget.agents.", **dict.fromkeys(by_name, dict))
    return Settings(
        notify=tuple(map(str, table.pop("notify", ()))),
        budget=_budget(shared, "budget."),
        budgets={
            name.casefold(): _budget(shared | own, f"budget.agents.{name}.")
            for name, own in by_name.items()
        },
        **table,
        **spans,
    )


def _budget(table: dict[str, Any], prefix: str) -> Budget:
    if "refill" in table:
        table = table | {"refill": max(1, text.milliseconds(table["refill"], prefix + "refill"))}
    _check(table, prefix, turns=int, refill=int, ceiling=int)
    if not all(0 <= table.get(key, 0) <= 1_000_000 for key in ("turns", "ceiling")):
        raise ValueError(f"{prefix}turns and {prefix}ceiling must be from 0 to 1,000,000")
    return Budget(**table)


def _check(table: dict[str, Any], prefix: str, /, **types: type) -> None:
    words = {bool: "true or false", int: "a whole number", list: "a list", dict: "a table"}
    words[str] = "text, in quotes"
    for key, value in table.items():
        if key not in types:
            raise ValueError(f"unknown key {prefix}{key} (known: {', '.join(types)})")
        if type(value) is not types[key]:
            raise ValueError(f"{prefix}{key} must be {words[types[key]]}")
