"""An agent, and the host session behind it. `bus.schema.sql` explains each stored field."""

from __future__ import annotations

from bus.fast.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.kinds import Activity, AgentKind, AgentStatus

HUMAN = "human"
SYSTEM = "bus"
QUEUE_PREFIX = "queue:"
MAX_NAME = 64
NEVER_ASKS = "bypassPermissions"
"""The permission mode in which a host asks nobody before it acts."""


class Agent(Record):
    number: int
    agent_id: str
    name: str
    name_key: str
    kind: AgentKind
    status: AgentStatus
    started_at: int
    last_seen: int
    cwd: str | None
    host: str | None
    session_id: str | None
    title: str | None
    pid: int | None
    process: str | None
    tmux: str | None
    pane: str | None
    hooked: int
    armed: int
    permission_mode: str | None
    activity: Activity
    activity_at: int
    turn: str | None
    continuations: int
    last_words: str | None
    scheduled: str | None
    resting_until: int
    is_paused: int
    awaits_brief: int
    recap: int
    budget_turns: int
    budget_refill: int
    budget_ceiling: int
    settings_stamp: int
    budget_full_at: int
    wakes: int
    prompted_at: int
    limited_since: int
    outages: int
    asked_name: str | None

    @property
    def is_live(self) -> bool:
        return self.status == "live"

    @property
    def is_session(self) -> bool:
        return self.kind == "session"

    @property
    def never_asks(self) -> bool:
        """Its host asks nobody before it acts."""
        return self.permission_mode == NEVER_ASKS

    @property
    def is_remote(self) -> bool:
        """It stands for an agent or a queue on another machine."""
        return self.kind == "remote" or (self.kind == "queue" and "@" in self.agent_id)

    @property
    def flag(self) -> str:
        """The file that hooks/gate.sh tests. Two hosts can share a session id, hence the pid."""
        return f"{self.host}.{self.session_id}.{self.pid}"


class Session(Record):
    """A host session, as its hooks or its shell's environment describe it."""

    host: str
    session_id: str
    pid: int | None = None
    lock: str | None = None
    """For a session with no process of its own: a file that its host locks while it is open."""
    moved_from: str | None = None
    """The id that this conversation had before its host moved it to this process."""
    cwd: str | None = None
    tmux: str | None = None
    pane: str | None = None
    child_id: str | None = None
    """The agent that `bus delegate` made for it, if that started it."""
