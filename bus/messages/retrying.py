"""Makes a new job in place of one that did not succeed, and brings back what failed with it."""

from __future__ import annotations

from bus.agents import registry
from bus.errors import RefusedError
from bus.messages import dependencies, holds, job_rules, planned, plans, storage
from bus.messages.model import Draft
from bus.store.database import queries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.agents.model import Agent
    from bus.messages.model import Message
    from bus.store.database import Store

SQL = queries(__file__)


def retry(store: Store, job: Message, origin: str | None = None) -> list[int]:
    """Returns the new job's id, then those of the jobs that came back with it. Safe to repeat."""
    require_unsuccessful(job)
    if not job_rules.of(store, job).can_retry:
        raise RefusedError(f"#{job.id} was a child's job; use `bus delegate --retry {job.id}`")
    if job.retried_as:
        again = storage.get(store, job.retried_as)
        if not again.is_unfinished and again.status != "done":
            raise RefusedError(
                f"#{job.id} was retried as #{again.id}, now {again.status}; retry that one"
            )
        return [again.id]
    if job.failed_with and storage.get_all(store, [job.failed_with]):
        raise RefusedError(
            f"#{job.id} failed because #{job.failed_with} did; "
            f"`bus retry {job.failed_with}` brings back both"
        )
    return give_to(store, job, registry.get(store, job.to_agent), origin)


def require_unsuccessful(job: Message) -> None:
    if not job.is_job or job.is_unfinished or job.status == "done":
        raise RefusedError(
            f"#{job.id} is a {job.status} {'job' if job.is_job else job.kind}; "
            "only a job that failed, expired or was cancelled can be retried"
        )


def give_to(
    store: Store, job: Message, recipient: Agent, origin: str | None = None, **changes: object
) -> list[int]:
    """As `retry`, for any recipient, and with these fields of the draft changed."""
    made = [copy(store, job, recipient, _needs(store, job), origin, changes)]
    for dependent in dependencies.failed_with(store, job.id):
        later = storage.get(store, dependent)
        needs = _needs(store, later)
        if cause := plans.lost_cause(store, needs):  # It comes back with that one's retry.
            dependencies.blame(store, [dependent], cause.id, cause.status)
        else:
            made.append(copy(store, later, registry.get(store, later.to_agent), needs, origin, {}))
    storage.check_room(store, recipient)
    return made


def _needs(store: Store, job: Message) -> list[Message]:
    return plans.latest_tries(
        store, storage.get_all(store, job.prerequisites, bare=True), bare=True
    )


def copy(
    store: Store,
    job: Message,
    recipient: Agent,
    needs: list[Message],
    origin: str | None,
    changes: dict[str, object],
) -> int:
    """Makes the job that takes this one's place."""
    registry.note_if_empty(store, recipient)
    draft = Draft(
        body=job.body,
        subject=job.subject,
        kind="delegate",
        priority=job.priority,
        project=job.project,
        tries=job.tries,
        timeout=job.timeout and job.timeout / 1000,
        origin=origin or storage.origin_of(store, job),
        after=[need.id for need in needs],
    )
    retried = storage.insert(store, job.from_agent, recipient, draft.but(**changes), about=job)
    note_retry(store, job.id, retried)
    plans.make_wait(store, retried, needs)
    if draft.origin:
        holds.screen_sent(store, [retried], [recipient])
    return retried


def note_retry(store: Store, job: int, retry: int) -> None:
    store.run(SQL["retried"], id=job, retry=retry)
    store.run(SQL["inherit"], id=job, retry=retry)
    planned.follow_retry(store, job, retry)
