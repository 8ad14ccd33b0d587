"""Claims mail a page at a time, and confirms that it was seen."""

from __future__ import annotations

from bus.agents import registry
from bus.agents.model import Agent
from bus.errors import RefusedError
from bus.messages import delivery, finish, job_rules, states, storage
from bus.messages.model import Message
from bus.store.database import array, queries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from bus.kinds import Via
    from bus.messages.model import Projects
    from bus.store.database import Store

SQL = queries(__file__)

DEFAULT_LEASE = 300_000
CONFIRMATION_LEASE = 30_000
"""After this long unconfirmed, a delivery causes a nudge, so that the agent's hook looks again."""

READER = "reader"
"""The role in which a command listens while it waits for any mail."""

PAGE = 1000
PAGE_BYTES = 16 << 20


def unread_ids(
    store: Store,
    mailbox: str,
    *,
    among: Sequence[int] = delivery.ALL,
    limit: int = 1,
    size: int | None = None,
    projects: Projects = None,
) -> list[int]:
    """Returns unread messages' ids in reading order: as many as fit `size` bytes, or one."""
    rows = store.rows(
        SQL["waiting"],
        mailbox=mailbox,
        lanes=array(among),
        now=store.now,
        limit=limit,
        **only(projects),
    )
    return fitting(rows, size)


def only(projects: Projects) -> dict[str, object]:
    """Returns the parameters of a query that has `{in_projects}`. There are two at most."""
    first, second, *_ = *(projects or ()), None, None
    return {"any_project": projects is None, "project": first, "other_project": second}


def count_awaited(store: Store, mailbox: Agent) -> int:
    """Counts the mailbox's unread requests and jobs, whose senders are waiting."""
    return int(store.value(SQL["count_awaited"], agent_id=mailbox.agent_id))


def newest_unread(store: Store, mailbox: Agent) -> int | None:
    """Returns the id of the last message that the mailbox received, if that is unread."""
    newest: int | None = store.value(SQL["newest"], agent_id=mailbox.agent_id)
    return newest


def fitting(lengths: Iterable[tuple[int, int]], size: int | None, overhead: int = 300) -> list[int]:
    """Given ids with their lengths, returns the first that fit, and at least one.

    `overhead` is the room that each takes beyond its length.
    """
    ids: list[int] = []
    total = 0
    for message_id, length in lengths:
        total += length + overhead
        if ids and size and total > size:
            break
        ids.append(message_id)
    return ids


def claim(
    store: Store,
    holder: Agent,
    ids: list[int],
    via: Via,
    *,
    lease: int | None = None,
    token: str | None = None,
) -> list[Message]:
    """Claims unread messages, and returns them. A session holds a job with no lease by default."""
    if not ids:
        return []
    is_shown = via in ("printing", "hook", "shell")
    mail = (via, CONFIRMATION_LEASE if is_shown else lease or DEFAULT_LEASE)
    is_held = not is_shown and lease is None and holder.is_session
    states.claim(
        store, holder, ids, token=token, mail=mail, jobs=("held", None) if is_held else mail
    )
    if is_shown:
        registry.alert(store, holder)
    return sorted(storage.get_all(store, ids), key=lambda message: -message.priority)


def unconfirmed(store: Store, holder: Agent) -> list[Message]:
    return store.all(Message, SQL["unconfirmed"], holder=holder.agent_id)


def assigned(store: Store, child: Agent) -> list[int]:
    """Returns the job that a pool keeps for this child, until that is delivered."""
    return store.column(SQL["assigned"], holder=child.agent_id)


def claimed_by(store: Store, holder: Agent) -> list[Message]:
    return store.all(Message, SQL["held"], holder=holder.agent_id)


def holds_a_job(store: Store, holder: Agent) -> bool:
    return a_held_job(store, holder) is not None


def a_held_job(store: Store, holder: Agent) -> int | None:
    job: int | None = store.value(SQL["a_held_job"], holder=holder.agent_id)
    return job


def is_attended(store: Store, holder: Agent, job: Message) -> bool:
    """Whether a person has typed to the holder since the job began, and so is in charge of it."""
    # Such a job comes with a typed prompt only if that person stopped the request that held it.
    if not job_rules.of(store, job).joins_a_prompt:
        return holder.prompted_at >= (job.claimed_at or 1)
    return holder.prompted_at > (job.claimed_at or 0)


def still_held(store: Store, messages: list[Message]) -> list[Message]:
    """Returns those of an earlier claim that nobody has ended or claimed again since."""
    tokens = {message.id: message.token for message in messages}
    now = storage.get_all(store, tokens)
    return [m for m in now if m.status == "claimed" and m.token == tokens[m.id]]


def has_lease_expired(store: Store, message: Message) -> bool:
    if message.lease_until is None or message.lease_from is None:
        return False
    return not message.lease_from <= store.tick < message.lease_until


def confirm(store: Store, reader: Agent, messages: list[Message]) -> None:
    """Records that the reader has seen them: mail is done, and a job is in progress."""
    if mail := [message.id for message in messages if not message.is_job]:
        states.confirm_mail(store, mail)
    if jobs := [message.id for message in messages if message.is_job]:
        states.confirm_jobs(store, jobs, DEFAULT_LEASE if reader.kind == "script" else None)
    if messages:
        store.notify(reader.agent_id)


def renew(store: Store, holder: Agent, message: Message, lease: int, token: str | None) -> None:
    finish.require_holder(message, holder, token)
    if message.deadline is not None and message.deadline <= store.tick:
        raise RefusedError(f"#{message.id} has run out of time; stop work on it")
    states.renew(store, message.id, lease)
