"""The record of each agent that bus has started for a job, and what it hands its supervisor."""

from __future__ import annotations

from bus.fast import json
from bus.fast.record import Record
from bus.store import migrations
from bus.store.database import array, queries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bus.kinds import DoneWhen, Place
    from bus.messages.model import Message
    from bus.store.database import Store

SQL = queries(__file__)

SUPERVISOR = f"supervisor-{migrations.current()}"
"""The role in which a child's supervisor listens on the child's topic.

It has the database's format, since a supervisor for another format can do nothing for its job.
"""


class Submission(Record):
    """A child's reply, which waits until its work is accepted."""

    body: str
    subject: str | None
    key: str | None
    failed: bool
    seal: str | None = None


SEAL = "BUS_SEAL"
"""Holds a secret that only a reviewer's processes have. Any sandbox can write the database."""


def seal(secret: str, body: str, *, failed: bool) -> str:
    """Returns the proof that this reply was made by a process that has the secret."""
    import hmac

    return hmac.new(secret.encode(), ascii((failed, body)).encode(), "sha256").hexdigest()


class Child(Record):
    job: int
    agent_id: str
    parent: str
    depth: int
    window: str | None
    worktree: str | None
    branch: str | None
    done_when: DoneWhen
    submission: str | None
    given_up: str | None
    stop: str | None
    is_capped: int
    awaits_count: int
    pool: int | None
    place: Place | None
    error: str | None

    @property
    def submitted(self) -> Submission | None:
        return Submission(**json.loads(self.submission)) if self.submission else None

    def as_json(self) -> dict[str, Any]:
        public = ("job", "agent_id", "parent", "depth", "window", "worktree", "branch")
        return {name: getattr(self, name) for name in public}


def add(
    store: Store, job: int, agent_id: str, parent: str, depth: int, done_when: DoneWhen
) -> None:
    """Records a job's child. It replaces an earlier try's, and keeps that one's branch."""
    place = {"parent": parent, "depth": depth}
    store.run(SQL["add"], job=job, agent_id=agent_id, done_when=done_when, **place)


def update(store: Store, job: int, **columns: object) -> None:
    """Sets the columns, and notifies the child's supervisor."""
    assignments = ", ".join(f"{column} = :{column}" for column in columns)
    query = f"UPDATE children SET {assignments} WHERE job = :job RETURNING agent_id"
    for agent_id in store.column(query, job=job, **columns):
        store.notify(agent_id)


def of_job(store: Store, job: int) -> Child | None:
    return next(iter(of_jobs(store, [job])), None)


def of_jobs(store: Store, jobs: list[int]) -> list[Child]:
    return store.all(Child, SQL["of_jobs"], ids=array(jobs))


def of_agent(store: Store, agent_id: str) -> Child | None:
    """Returns the latest record, since one name can be given to one child after another."""
    return store.one(Child, SQL["of_agent"], agent_id=agent_id)


def if_working_on(store: Store, job: Message, agent_id: str | None) -> Child | None:
    """Returns the job's child if it is this agent. One of format 1, with no report, never is."""
    child = of_job(store, job.id) if job.report_json else None
    return child if child and child.agent_id == agent_id else None


def must_land(store: Store, job: int) -> bool:
    return (child := of_job(store, job)) is not None and child.done_when == "landed"


def is_supervised(store: Store, agent_id: str) -> bool:
    """Whether the agent's supervisor is running now."""
    return SUPERVISOR in store.signals.roles(agent_id)


def is_being_checked(store: Store, agent_id: str) -> bool:
    is_submitted = store.value(SQL["is_submitted"], agent_id=agent_id)
    return bool(is_submitted) and is_supervised(store, agent_id)


def unfinished_jobs(store: Store, agent_id: str) -> list[int]:
    """Returns the unfinished jobs that the agent was started for, and that only it can do."""
    return store.column(SQL["unfinished_jobs"], agent_id=agent_id)


def count_live(store: Store, parent: str) -> int:
    """Counts the parent's live children, apart from those of its pools."""
    return int(store.value(SQL["count_live"], parent=parent))
