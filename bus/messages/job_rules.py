"""How the kinds of job differ. No other module decides that."""

from __future__ import annotations

from bus.fast.record import Record
from bus.messages import children

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.kinds import JobKind, Remedy
    from bus.messages.model import Message
    from bus.store.database import Store


class Rules(Record):
    """A job that is put back with no tries left fails."""

    kind: JobKind
    on_timeout: Remedy
    """When a try runs out of time."""
    on_death: Remedy
    """When its holder exits after seeing it."""
    on_silence: Remedy
    """When its holder's turn ends again after a reminder."""
    is_shared: bool
    """Any worker may take it, anyone may cancel it, and many can end at once. So a plain `ack`
    sends no outcome, and one notice tells of many cancellations."""
    can_retry: bool
    can_reassign: bool = True
    """The board may give it to another agent."""
    joins_a_prompt: bool = False
    """It may arrive with a prompt that a person typed about something else."""

    @property
    def on_bad_request(self) -> Remedy:
        """When the model's service refuses its holder's request. That always spends a try."""
        return "put_back" if self.can_retry else "fail"


QUEUED = Rules(
    kind="queued",
    on_timeout="put_back",
    on_death="put_back",
    on_silence="put_back",
    is_shared=True,
    can_retry=True,
)
DIRECT = Rules(
    kind="direct",
    on_timeout="fail",
    on_death="fail",
    on_silence="leave_open",
    is_shared=False,
    can_retry=True,
    joins_a_prompt=True,
)
DELEGATED = DIRECT.but(
    kind="delegated", on_silence="fail", can_retry=False, can_reassign=False, joins_a_prompt=False
)


def of(store: Store, job: Message) -> Rules:
    if job.queue:
        return QUEUED
    return DELEGATED if children.of_job(store, job.id) else DIRECT


def is_shared(store: Store, message: Message) -> bool:
    """As `Rules.is_shared`, for a message that may not be a job."""
    return message.is_job and of(store, message).is_shared
