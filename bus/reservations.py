"""Advisory holds on files, globs and labels, so that two agents don't do one piece of work."""

from __future__ import annotations

import os

from bus import text
from bus.agents import registry
from bus.errors import LimitError, NotFoundError, RefusedError, UsageError
from bus.fast.record import Record
from bus.messages import recovery
from bus.store.database import queries
from bus.system import folders

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from bus.agents.model import Agent
    from bus.store.database import Store

SQL = queries(__file__)

FLAG = "reserved"
"""Raised while any path may be reserved. Without it, the edit hook starts no Python."""

MOST = 1000
_MOST_GLOBS = 100  # Each may have to be compared in full with every other reservation.
_LONGEST = 1000

_MISTAKES = {
    r"\$(\{|[A-Z_]+\b)": "write out the variable",
    r"^/?!|[?*+@!]\(|\[.+\]": "use only *, ?, ** and {a,b}",
    r"\{[^}]*$|^[^{]*\}": "pair the braces",
    r"(^|/) | (/|\.\w|$)": "leave out the space",
    r",|\.\w+ \S*[./]": "give each path as an argument of its own",
}


class Reservation(Record):
    pattern: str
    agent_id: str
    holder: str
    ts: int
    expires_at: int | None
    warned: str

    def as_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "warned"}


def patterns_of(wanted: list[str]) -> list[str]:
    """Returns each path made absolute, with its `{a,b}` written out, and each label case-folded."""
    import bracex

    patterns: dict[str, None] = {}
    for words in dict.fromkeys(wanted):
        if not words.strip() or len(words) > _LONGEST or not words.isprintable():
            raise UsageError(f"a reservation must be one line of 1 to {_LONGEST:,} characters")
        if len(pieces := words.split()) > 1 and all(map(os.path.lexists, pieces)):
            raise UsageError(f"{text.line(words)} is a list; give each path as its own argument")
        try:
            is_plain = os.path.lexists(words) or "{" not in words
            choices = [words] if is_plain else bracex.expand(words, keep_escapes=True, limit=MOST)
        except (bracex.ExpansionLimitException, RecursionError):
            raise LimitError(f"{text.line(words)} is over {MOST:,} paths; use a * in it") from None
        patterns |= dict.fromkeys(map(_pattern_of, choices))
        if len(patterns) > MOST:
            raise LimitError(f"over the limit of {MOST:,} reservations; name a folder, or use a *")
    return list(patterns)


def _pattern_of(words: str) -> str:
    """Returns a real path, or a label for a bare word that names no file here."""
    if not (any(sign in words for sign in "/.*?~") or os.path.lexists(words)):
        return words.casefold()
    return os.path.realpath(folders.absolute(os.path.expanduser(words)))


def _require_meant(pattern: str) -> None:
    """Refuses a path whose missing part looks like a list, a variable or another kind of glob."""
    import re

    existing = pattern
    while existing and not os.path.lexists(existing):
        existing = os.path.dirname(existing)
    missing = pattern[len(existing) :] if existing else ""
    for mistake, advice in _MISTAKES.items():
        if re.search(mistake, missing):
            raise UsageError(
                f"{text.line(pattern)} would protect no file; {advice}, or write ? for that sign "
                "if it is part of a new name"
            )


def overlap(first: str, second: str, *, of_a_file: bool = False) -> bool:
    """Whether one path could match both. Libraries only match a glob against a path.

    A folder covers all below it. `of_a_file` says that the second is known to be a file.
    """
    spelled = first, second
    if not (first.startswith("/") and second.startswith("/")):
        return first == second
    # On macOS these spellings name one file. Elsewhere, to confuse two costs only a warning.
    from unicodedata import normalize

    first, second = (normalize("NFC", pattern).casefold() for pattern in (first, second))

    # Most pairs differ before the first glob sign, which is quick to see.
    start, other_start = _literal_start(first), _literal_start(second)
    if not (start.startswith(other_start) or other_start.startswith(start)):
        return False

    def names_overlap(one: str, other: str) -> bool:
        if one == other or not any(sign in one + other for sign in "*?"):
            return one == other
        if _lacks_a_piece(one, other) or _lacks_a_piece(other, one):
            return False
        return _meet(list(one), list(other), "*", lambda a, b: a == b or "?" in (a, b))

    names, other_names = first.rstrip("/").split("/"), second.rstrip("/").split("/")
    if second.startswith(first + "/") or _may_be_a_folder(spelled[0]):
        names.append("**")
    if not of_a_file and (first.startswith(second + "/") or _may_be_a_folder(spelled[1])):
        other_names.append("**")
    return _meet(names, other_names, "**", names_overlap)


def _lacks_a_piece(name: str, glob: str) -> bool:
    """Whether a plain name lacks some literal part of a glob. That is a quick proof of no match."""
    is_plain = "*" not in name and "?" not in name
    return is_plain and not all(piece in name for piece in glob.replace("?", "*").split("*"))


def _literal_start(pattern: str) -> str:
    start = pattern.partition("*")[0].partition("?")[0]
    return start.rstrip("/") + "/" if start == pattern else start


def _may_be_a_folder(pattern: str) -> bool:
    """Whether it is a folder, or is missing and has no extension or glob sign."""
    if os.path.exists(pattern):
        return os.path.isdir(pattern)
    return not any(sign in os.path.basename(pattern) for sign in "*?.")


def _meet(first: list[str], second: list[str], star: str, agree: Any) -> bool:
    """Whether two patterns, where `star` stands for any run of items, match a common sequence."""
    reached, frontier = {(0, 0)}, [(0, 0)]
    while frontier:
        i, j = frontier.pop()
        a, b = first[i : i + 1], second[j : j + 1]
        if [star] in (a, b):
            steps = [(i + len(a), j), (i, j + len(b))]
        else:
            steps = [(i + 1, j + 1)] if a and b and agree(a[0], b[0]) else []
        frontier += [step for step in steps if step not in reached]
        reached.update(steps)
    return (len(first), len(second)) in reached


def current(store: Store) -> list[Reservation]:
    return store.all(Reservation, SQL["all"], now=store.now)


def _against(store: Store, agent: Agent, overlaps: Callable[[str], bool]) -> list[Reservation]:
    """Returns the other live agents' reservations for whose pattern `overlaps` is true."""
    return [
        held
        for held in current(store)
        if held.agent_id != agent.agent_id
        and overlaps(held.pattern)
        and recovery.check_alive(store, registry.get(store, held.agent_id))
    ]


def describe(store: Store, held: Reservation) -> str:
    until = f", for {text.span(held.expires_at - store.now)} more" if held.expires_at else ""
    return (
        f"{held.holder} reserved {text.line(held.pattern)} {text.age(store.now - held.ts)}{until}"
    )


def reserve(store: Store, agent: Agent, wanted: list[str], ttl: int | None) -> list[Reservation]:
    """Reserves all of them or none, in transactions of its own.

    Comparing many globs takes seconds, for which every sender would wait. So it is done before the
    write lock is taken, and under the lock only for what has been reserved since.
    """
    from functools import cache

    patterns = patterns_of(wanted)
    for pattern in patterns:
        _require_meant(pattern)
    overlaps = cache(lambda held: any(overlap(held, pattern) for pattern in patterns))
    with store.read():
        _require_room(store, patterns)
        others = [held for held in current(store) if held.agent_id != agent.agent_id]
    for held in others:
        overlaps(held.pattern)
    with store.write():
        _require_room(store, patterns)
        if clashes := _against(store, agent, overlaps):
            raise RefusedError(
                f"{'; '.join(describe(store, held) for held in clashes[:5])}. Nothing was "
                f"reserved; ask with `bus send --to {clashes[0].holder}`"
            )
        return _add(store, agent, patterns, ttl)


def _require_room(store: Store, patterns: list[str]) -> None:
    afterwards = {held.pattern for held in current(store)} | set(patterns)
    globs = [pattern for pattern in afterwards if "*" in pattern or "?" in pattern]
    if len(afterwards) > MOST or len(globs) > _MOST_GLOBS:
        raise LimitError(
            f"over the limit of {MOST:,} reservations or {_MOST_GLOBS} globs, among all agents; "
            "reserve a folder in place of its files, or see who holds them with `bus reserve`"
        )


def _add(store: Store, agent: Agent, patterns: list[str], ttl: int | None) -> list[Reservation]:
    store.signals.raise_flag(FLAG)
    store.run(SQL["expire"], now=store.now)
    holding = {"agent_id": agent.agent_id, "expires_at": None if ttl is None else store.now + ttl}
    for pattern in patterns:
        store.run(SQL["add"], pattern=pattern, now=store.now, **holding)
    store.notify(agent.agent_id)
    return [h for h in current(store) if h.agent_id == agent.agent_id and h.pattern in patterns]


def release(store: Store, agent: Agent, wanted: list[str]) -> list[str]:
    """Ends the agent's reservations of these patterns or, given none, all of them."""
    own = [held.pattern for held in current(store) if held.agent_id == agent.agent_id]
    patterns = patterns_of(wanted) or own
    for pattern in patterns:
        if pattern not in own:
            raise NotFoundError(f"{agent.name} has not reserved {pattern}; see `bus reserve`")
        store.run(SQL["remove"], pattern=pattern, agent_id=agent.agent_id)
    store.notify(agent.agent_id)
    return patterns


def warn(store: Store, agent: Agent, path: str) -> list[str]:
    """Describes others' reservations of the path that this agent's model has not yet heard of.

    It hears when the batch of tool calls ends, so every edit in that batch is stopped.
    """
    file = os.path.realpath(path)
    clashes = _against(store, agent, lambda held: overlap(held, file, of_a_file=True))
    news = [held for held in clashes if agent.agent_id not in held.warned.split("\n")]
    for held in news:
        where = {"pattern": held.pattern, "agent_id": held.agent_id}
        store.run(SQL["warn"], warned=agent.agent_id, **where)
        registry.alert(store, agent)
    return [describe(store, held) for held in news]


def carry_over(now: Store, restored: Store) -> None:
    """Gives each running agent, in a restored database, just the reservations that it has now."""
    for agent in registry.listed(now):
        restored.run(SQL["remove_all"], agent_id=agent.agent_id)
    for held in current(now):
        if holder := registry.find(restored, held.agent_id):
            restored.run(SQL["add"], **vars(held) | {"agent_id": holder.agent_id, "now": held.ts})


def mark_warnings_heard(store: Store, agent: Agent) -> None:
    """Records that the agent's model has seen the refusals of its last edits."""
    store.run(SQL["heard"], agent_id=agent.agent_id)


def lower_flag_if_none(store: Store) -> None:
    """Lowers `FLAG` if no path is reserved. It changes no row, since a file cannot roll back."""
    with store.write():
        if not any(held.pattern.startswith("/") for held in current(store)):
            store.signals.lower_flag(FLAG)
