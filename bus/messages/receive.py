"""Taking mail under a lease, confirming that it was seen, and putting it back if not."""

from __future__ import annotations

from bus.agents.model import HUMAN, Agent

from bus import text
from bus.agents import registry
from bus.errors import RefusedError
from bus.messages import delivery, finish, storage
from bus.messages.model import UNCONFIRMED, Message
from bus.store.database import array, queries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from bus.store.database import Store

SQL = queries(__file__)

DEFAULT_LEASE = 300_000
EVIDENCE_LEASE = 30_000
"""After this long without evidence, an idle agent is nudged so that its hook looks again."""

FRUITLESS = 3
"""Deliveries or nudges after which a message stops waking its recipient."""

READER = "reader"
"""The role in which a command listens while it waits for any mail."""

PAGE = 1000
_PAGE_BYTES = 16 << 20
AGENT_PAGE_BYTES = 20_000  # Claude Code cuts a command's output at 30,000 characters.
SMALL_PAGE_BYTES = 8000  # Codex cuts it at 10,000 bytes, for a model that it does not know.


def unread_ids(
    store: Store,
    mailbox: str,
    *,
    among: Sequence[int] = delivery.ALL,
    limit: int = 1,
    size: int | None = None,
) -> list[int]:
    """Ids of unread messages, in reading order. Their bodies fit `size` bytes, or there is one."""
    rows = store.rows(
        SQL["waiting"], mailbox=mailbox, lanes=array(among), now=store.now, limit=limit
    )
    return fitting(rows, size)


def fitting(lengths: Iterable[tuple[int, int]], size: int | None) -> list[int]:
    """Given ids with the bytes of their bodies, the first that fit, and at least one."""
    ids: list[int] = []
    total = 0
    for message_id, length in lengths:
        total += length + 300  # The other fields take room too.
        if ids and size and total > size:
            break
        ids.append(message_id)
    return ids


def page_bytes(session: Agent) -> int:
    """How much mail a command may print without the session's host cutting it."""
    return SMALL_PAGE_BYTES if session.host == "codex" else AGENT_PAGE_BYTES


def next_page(store: Store, reader: Agent, mailbox: str, limit: int | None) -> list[int]:
    size = page_bytes(reader) if reader.is_session else _PAGE_BYTES
    return unread_ids(store, mailbox, limit=limit or PAGE, size=size)


def claim(
    store: Store,
    holder: Agent,
    ids: list[int],
    via: str,
    *,
    lease: int | None = None,
    token: str | None = None,
) -> list[Message]:
    """Claims unread messages. `via` is as in the schema."""
    if not ids:
        return []
    job_via = via
    job_lease: int | None = lease or DEFAULT_LEASE
    if via in UNCONFIRMED:
        lease = job_lease = EVIDENCE_LEASE
        registry.alert(store, holder)
    elif lease is None and holder.is_session:
        job_via, job_lease = "held", None
    store.run(
        "claims.take",
        ids=array(ids),
        holder=holder.agent_id,
        token=token,
        via=via,
        lease=lease or DEFAULT_LEASE,
        job_via=job_via,
        job_lease=job_lease,
        now=store.now,
        tick=store.tick,
    )
    store.notify(holder.agent_id)
    return sorted(storage.get_all(store, ids), key=lambda message: -message.priority)


def unconfirmed(store: Store, holder: Agent) -> list[Message]:
    return store.all(Message, SQL["unconfirmed"], holder=holder.agent_id)


def held(store: Store, holder: Agent) -> list[Message]:
    return store.all(Message, SQL["held"], holder=holder.agent_id)


def holds_a_job(store: Store, holder: Agent) -> bool:
    return bool(store.value(SQL["holds_a_job"], holder=holder.agent_id))


def still_held(store: Store, messages: list[Message]) -> list[Message]:
    """Those of an earlier claim that nobody has ended or claimed again since."""
    tokens = {message.id: message.token for message in messages}
    now = storage.get_all(store, tokens)
    return [m for m in now if m.status == "claimed" and m.token == tokens[m.id]]


def has_lapsed(store: Store, message: Message) -> bool:
    if message.lease_until is None or message.lease_from is None:
        return False
    return not message.lease_from <= store.tick < message.lease_until


def confirm(store: Store, reader: Agent, messages: list[Message]) -> None:
    """The reader has seen them: mail is done, and a job is in progress."""
    if mail := [message.id for message in messages if not message.is_job]:
        store.run("claims.mark_read", ids=array(mail), now=store.now)
    if jobs := [message.id for message in messages if message.is_job]:
        lease = DEFAULT_LEASE if reader.kind == "script" else None
        store.run(
            "claims.mark_in_progress", ids=array(jobs), lease=lease, now=store.now, tick=store.tick
        )
    if messages:
        store.notify(reader.agent_id)


def put_back(store: Store, message: Message, why: str, fix: str | None = None) -> None:
    """Offers a claimed message again, unless it has had its tries."""
    # A job's sender is waiting for an outcome, so a job fails where mail would go quiet.
    if message.is_job and message.deliveries >= message.tries:
        holder = registry.find(store, message.holder or "")
        why += f", after {text.count(message.deliveries, 'attempt')}"
        finish.fail(store, message, why, last_words=holder.last_words if holder else None)
        return
    recipient, lane = registry.get(store, message.to_agent), message.lane
    is_fruitless = message.via in UNCONFIRMED and message.deliveries >= FRUITLESS
    if is_fruitless and not message.is_job and lane != delivery.QUIET:
        lane = delivery.QUIET
        words = (
            f"#{message.id} was delivered to {recipient.name} {message.deliveries} times with no "
            "sign that its model saw it, so it no longer wakes that agent. It comes again with the "
            f"next prompt. {fix or 'Check for another hook that blocks prompts.'}"
        )
        storage.send_notice(store, HUMAN, words, about=message)
    storage.signal_unread(store, recipient, lane)
    store.run("claims.put_back", id=message.id, lane=lane, note=why)


def renew(store: Store, holder: Agent, message: Message, lease: int, token: str | None) -> None:
    finish.require_holder(message, holder, token)
    if message.deadline is not None and message.deadline <= store.tick:
        raise RefusedError(f"#{message.id} has run out of time; stop work on it")
    store.run("claims.renew", id=message.id, lease=lease, tick=store.tick)
