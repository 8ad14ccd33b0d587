"""What passes between bus and a host, in a form that is the same for all of them."""

from __future__ import annotations

from bus.fast.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from bus.agents.model import Agent, Session
    from bus.kinds import EventKind, FailureKind


class Process(Record):
    """The hook or command that speaks for a session."""

    env: Mapping[str, str]
    cwd: str | None
    pid: int
    host_pid: int | None = None
    """Known to the resident process, whose parent the host is."""


class Failure(Record):
    """Why a turn ended in an API error."""

    kind: FailureKind
    """outage: a rate limit, an overload or a lost connection. account: a login or a bill.
    request: what the job sent, such as too long a prompt. unknown: anything else."""
    words: str
    resets_at: int | None = None
    """When the limit lifts, if the host says."""


class Launch(Record):
    """What to start a child's host with."""

    name: str
    options: list[str]
    """From `Permissions.options`, after those of `Permissions.limits_of`."""
    prompt: str
    is_headless: bool
    session_id: str | None = None
    """The conversation to continue."""
    command: Sequence[str] = ()
    """The program to run, for a host that has none of its own."""


class HookEvent(Record):
    """One run of a hook."""

    name: str
    """The host's own name for it."""
    kind: EventKind
    process: Process
    session: Session
    in_subagent: bool = False
    subagent_id: str | None = None
    cause: str | None = None
    """Why a session starts or ends: startup, resume, fork, clear, compact or other."""
    is_spare: bool = False
    """The host has started this process ahead of need, or has already exited."""
    drops_context: bool = False
    """For the `start` event: the model will not see the context in the reply."""
    is_moving: bool = False
    """The session ends because its conversation goes on in another process."""
    title: str | None = None
    permission_mode: str | None = None
    turn: str | None = None
    prompt: str = ""
    is_typed: bool = False
    """The prompt is not one of the host's own notifications."""
    skill: str | None = None
    path: str | None = None
    """The file that is about to be edited."""
    call: str | None = None
    """The whole call, or the question, that a dialog shows."""
    is_question: bool = False
    tool_output: str = ""
    last_words: str | None = None
    failure: Failure | None = None
    """For the `failure` event, unless its user interrupted the turn."""
    has_background_work: bool = False
    can_prolong: bool = True
    """For the `stop` event: context in the reply would start another request."""
    command: list[str] | None = None
    """The host's command line, if its process does not show that."""
    scheduled: str | None = None
    """How the prompts start that the session has set itself for later, one a line."""
    transcript: str | None = None
    is_relayed: bool = False
    """It came to the resident process, and not through hooks/gate.sh."""
    reply_tool: str | None = None
    """The name of the model's tool for replies, if it has one."""
    noise: str = ""
    """What the hook's shell printed first, on a host that can be answered without JSON."""


class HookReply(Record):
    context: str | None = None
    """For the model."""
    notice: str | None = None
    """For the person."""
    refusal: str | None = None
    """Why the prompt, the edit or the dialog's call should not go ahead."""
    allows: bool = False
    """The person has allowed the dialog's call."""


class Task(Record):
    """An entry in a host's own task list."""

    key: str
    number: str
    subject: str
    description: str
    column: str
    changed_at: int
    agent: Agent
