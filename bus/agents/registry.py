"""Agents: their names, rows and groups, whether they run, and who listens for them."""

from __future__ import annotations

import os

from bus import text
from bus.agents.model import HUMAN, MAX_NAME, QUEUE_PREFIX, SYSTEM, Agent
from bus.errors import LimitError, NotFoundError, UsageError
from bus.store.database import queries
from bus.system import processes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.kinds import AgentKind
    from bus.store.database import Store

SQL = queries(__file__)

RESERVED = (HUMAN, SYSTEM, "all", "project", "you")

LONGEST_REST = 3_600_000
"""An agent rests for an hour at most. A later `resting_until` means that the date was set back."""

WAKE_METHODS = ("headless", "mod", "monitor", "channel", "command", "keys")
"""The ways to wake an agent, best first. Each listens on the agent's topic, under that role."""


def slug(words: str) -> str:
    """The name that a title or a folder gives: "My API (v2)" is `My-API-v2`."""
    kept = " "
    for sign in words[: MAX_NAME * 4]:
        is_part = sign.isalnum() or sign in "-_." or (kept[-1] not in " -_." and _is_mark(sign))
        kept += sign if is_part else " "
    return "-".join(kept.split()).lstrip("-_.")[:MAX_NAME]


def _is_mark(sign: str) -> bool:
    """Whether it belongs to the letter before it, as an accent, a vowel sign or a joiner does."""
    if sign.isascii():
        return False
    from unicodedata import category

    return category(sign).startswith("M") or sign in "\u200c\u200d"


def key(name: str) -> str:
    """Returns the one spelling of a name, whatever its case and however its accents are stored."""
    if name.isascii():
        return name.lower()
    from unicodedata import normalize

    return normalize("NFC", name.casefold())


def check_name(name: str, what: str = "name") -> str:
    if len(name) > MAX_NAME:
        raise LimitError(
            f"a {what} is at most {MAX_NAME} characters, not {len(name)}", "shorten it"
        )
    if not name or slug(name) != name:
        raise UsageError(
            f"{what} {text.line(name)!r} must be letters, digits, '-', '_' and '.', "
            f"starting with a letter or digit",
            f"try {slug(name) or 'reviewer'!r}",
        )
    if name.casefold() in RESERVED:
        raise UsageError(f"{what} {name!r} is reserved", "choose another")
    return name


def find(store: Store, agent_id: str) -> Agent | None:
    """Finds an agent by its id, or by an id that it has had."""
    return store.one(Agent, SQL["by_id"], agent_id=agent_id) or store.one(
        Agent, SQL["by_alias"], alias=agent_id
    )


def by_alias(store: Store, alias: str | None) -> list[Agent]:
    """Returns the agents that have had this session id, live ones first."""
    return store.all(Agent, SQL["by_alias"], alias=alias)


def by_id_or_name(store: Store, target: str, alias: str, name: str) -> Agent | None:
    """Resolves the usual address in one query. Returns None if an alias might take precedence."""
    return store.one(Agent, SQL["by_id_or_name"], target=target, bare=alias, name_key=key(name))


def in_pane(store: Store, server: str | None, pane: str) -> Agent | None:
    found = store.all(Agent, SQL["by_pane"], tmux=server, pane=pane)
    return next(filter(is_running, found), None)


def add_alias(store: Store, agent: Agent, alias: str) -> None:
    store.run(SQL["add_alias"], alias=alias, agent_id=agent.agent_id)


def is_running(agent: Agent) -> bool:
    """Whether it is live, and its process is not known to have gone."""
    return agent.is_live and processes.is_running(agent.pid, agent.process) is not False


def is_resting(agent: Agent, now: int) -> bool:
    """Whether it is in the pause that follows a failed turn."""
    return 0 < agent.resting_until - now <= LONGEST_REST


def active_listener(store: Store, agent: Agent) -> str | None:
    """Returns the name of the one listener that wakes this agent: the oldest of the best method."""
    names = sorted(store.signals.listeners(agent.agent_id))
    return next((n for method in WAKE_METHODS for n in names if n.startswith(method + ".")), None)


def wake_method(store: Store, agent: Agent) -> str | None:
    name = active_listener(store, agent) if agent.is_live and agent.hooked else None
    return name and name.partition(".")[0]


def get(store: Store, agent_id: str) -> Agent:
    if agent := find(store, agent_id):
        return agent
    raise NotFoundError(f"agent {agent_id} no longer exists; see `bus list --all`")


def named(store: Store, name: str) -> Agent | None:
    """Finds an agent by name, also if 0.1.0 stored that without normalizing its accents."""
    return store.one(Agent, SQL["by_name"], name_key=key(name), folded=name.casefold())


def asking_for(store: Store, name: str) -> list[Agent]:
    """Returns the sessions that asked for this name when another project's agent had it."""
    return store.all(Agent, SQL["asking_for"], name_key=key(name))


def listed(store: Store, *, everyone: bool = False) -> list[Agent]:
    return store.all(Agent, SQL["listed"], everyone=everyone)


def create(store: Store, kind: AgentKind, agent_id: str, name: str) -> Agent:
    name_key, now = key(name), store.now
    store.run(SQL["create"], agent_id=agent_id, name=name, name_key=name_key, kind=kind, now=now)
    store.notify(agent_id)
    return get(store, agent_id)


def fresh_name(store: Store, stem: str) -> str:
    """The stem with a suffix that no agent has had."""
    stem, number = slug(stem)[: MAX_NAME - 12] or "agent", store.value(SQL["last_number"]) + 1
    name = f"{stem}-{number}"
    while named(store, name):  # Somebody chose that very name.
        name += "x"
    return name


def update(store: Store, agent: Agent, **columns: object) -> None:
    """Sets the columns, in the database and on `agent`."""
    assignments = ", ".join(f"{column} = :{column}" for column in columns)
    store.connection.execute(
        f"UPDATE agents SET {assignments} WHERE number = :number",
        {**columns, "number": agent.number},
    )
    vars(agent).update(columns)
    store.notify(agent.agent_id)


def stand_in(store: Store, agent: Agent, **columns: object) -> None:
    """Records this process as the agent's, so that the agent counts as exited if this one dies."""
    update(store, agent, pid=os.getpid(), process=processes.stamp(os.getpid()), **columns)


def alert(store: Store, agent: Agent) -> None:
    """Makes the agent's next per-tool hook look. Files don't roll back: call before the commit."""
    if agent.hooked and agent.is_live:
        store.signals.raise_flag(agent.flag)


def unread(store: Store, agent_id: str) -> int:
    return int(store.value(SQL["unread"], agent_id=agent_id) or 0)


def tallies(store: Store, agent_id: str) -> dict[str, int]:
    return dict(store.rows(SQL["tallies"], agent_id=agent_id))


def unfinished(store: Store, agent_id: str) -> int:
    counts = tallies(store, agent_id)
    return counts.get("new", 0) + counts.get("claimed", 0)


def note_if_empty(store: Store, mailbox: Agent) -> None:
    """Marks the start of a queue's run of work, so that `wait` ignores earlier failures."""
    if mailbox.kind == "queue" and not unfinished(store, mailbox.agent_id):
        update(store, mailbox, activity_at=store.now)


def queue_id(group: str) -> str:
    return QUEUE_PREFIX + key(check_name(group.removeprefix("@"), "group or queue name"))


def queue(store: Store, mailbox: str) -> Agent:
    """The queue with this id, made on first use."""
    return find(store, mailbox) or create(store, "queue", mailbox, mailbox)


def queues(store: Store) -> list[Agent]:
    return store.all(Agent, SQL["queues"])


def members(store: Store, queue_id: str) -> list[Agent]:
    return store.all(Agent, SQL["members"], queue=queue_id)


def queues_of(store: Store, agent: Agent) -> list[str]:
    return store.column(SQL["queues_of"], agent_id=agent.agent_id)


def groups_of(store: Store, agent: Agent) -> list[str]:
    return [mailbox.removeprefix(QUEUE_PREFIX) for mailbox in queues_of(store, agent)]


def join(store: Store, agent: Agent, group: str) -> None:
    add_member(store, agent, queue_id(group))


def add_member(store: Store, agent: Agent, mailbox: str) -> None:
    store.run(SQL["join"], queue=queue(store, mailbox).agent_id, agent_id=agent.agent_id)
    store.notify(agent.agent_id)


def leave(store: Store, agent: Agent, group: str) -> None:
    if not store.run(SQL["leave"], queue=queue_id(group), agent_id=agent.agent_id):
        groups = ", ".join(groups_of(store, agent)) or "none"
        raise NotFoundError(f"{agent.name} is not in group {group}; its groups: {groups}")
    store.notify(agent.agent_id)
