"""Which actions a card allows. The page offers these, and any other is refused with its reason."""

from bus.agents.model import SYSTEM, Agent
from bus.cards.model import CANCELLED, COMPLETED, IN_PROGRESS, PENDING, Card, Column
from bus.errors import RefusedError
from bus.messages import children, job_rules
from bus.messages.job_rules import Rules
from bus.messages.model import Message
from bus.store.database import Store


def reason_not_to_move(store: Store, job: Message, recipient: Agent, column: Column) -> str | None:
    if job.status == "done":
        return f"#{job.id} is completed, which is final; make a new card instead"
    if not job.is_unfinished:
        if column == COMPLETED:
            return f"#{job.id} has ended as {job.status}; retry it to take it up again"
        if reason := _reason_to_stay_ended(job, job_rules.of(store, job)):
            return reason
    if column == COMPLETED and children.must_land(store, job.id):
        return (
            f"#{job.id} is done only once its work has landed, and later jobs count on that; "
            "let it finish, or abandon it"
        )
    if recipient.is_remote and column != CANCELLED:
        return (
            f"#{job.id} is for {job.to_name} on another machine; from here it can only be cancelled"
        )
    if job.state == "withheld" and column in (PENDING, IN_PROGRESS):
        return f"#{job.id} is held for approval; approve it first"
    if job.is_held_back and column in (PENDING, IN_PROGRESS):
        return f"#{job.id} is not offered yet; see what it waits for with `bus show`"
    if recipient.awaits_brief and column in (PENDING, IN_PROGRESS):
        return f"{recipient.name} is still starting; try again once it has"
    return None


def reason_not_to_retry(job: Message, rules: Rules, recipient: Agent | None) -> str | None:
    if job.is_unfinished or job.status == "done":
        return f"#{job.id} has not failed, expired or been cancelled; leave it"
    if job.to_agent == SYSTEM:
        return f"#{job.id} has no agent yet; open the card and choose one"
    if reason := _reason_to_stay_ended(job, rules):
        return reason
    if not (recipient and recipient.is_live):
        return f"{job.to_name} has exited; open the card and choose another agent"
    return None


def _reason_to_stay_ended(job: Message, rules: Rules) -> str | None:
    if job.retried_as:
        return f"#{job.id} was retried as #{job.retried_as}; use that one"
    if not rules.can_retry:
        return f"#{job.id} was a child's job; use `bus delegate --retry {job.id}`"
    if job.failed_with:
        return f"#{job.id} failed because #{job.failed_with} did; retry that to bring back both"
    return None


def require_as_seen(card: Card, seen: str | None) -> None:
    """Refuses an action that was chosen for a card which has changed since."""
    if seen not in (None, card.version):
        name = "the task" if card.kind == "task" else f"#{card.key}"
        raise RefusedError(f"{name} has changed, so nothing was done; look at it again")
