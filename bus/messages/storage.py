"""Validates, inserts and fetches messages."""

from __future__ import annotations

from bus import text
from bus.agents import registry
from bus.agents.model import HUMAN, SYSTEM, Agent
from bus.errors import LimitError, NotFoundError, RefusedError, UsageError
from bus.fast import json
from bus.messages import delivery, dependencies
from bus.messages.model import (
    DRAFT_FIELDS,
    KINDS,
    MAX_BODY,
    MAX_SUBJECT,
    MAX_UNREAD,
    Draft,
    Message,
)
from bus.store.database import array, queries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from bus.kinds import Ending
    from bus.store.database import Store

SQL = queries(__file__)

_INPUTS = 10
_INPUTS_ROOM = 3000
"""Bytes of JSON that a job's inputs share, so that any host has room for the job as well."""


def get(store: Store, message_id: int, *, bare: bool = False) -> Message:
    """A `bare` job has no `after` or `inputs`, which take long to find in a dense plan."""
    if 0 < message_id < 1 << 63 and (found := store.one(Message, SQL["by_id"], id=message_id)):
        return _with_dependencies(store, found) if found.after_ids and not bare else found
    raise NotFoundError(f"no message #{message_id}; `bus log` lists those that are kept")


def get_all(store: Store, ids: Iterable[int], *, bare: bool = False) -> list[Message]:
    found = store.all(Message, SQL["by_ids"], ids=array(ids))
    return found if bare else [_with_dependencies(store, m) if m.after_ids else m for m in found]


def _with_dependencies(store: Store, job: Message) -> Message:
    if job.state == "waiting":
        job.after = dependencies.of(store, job.id)
    elif job.is_unfinished:
        job.inputs = store.all(Message, SQL["outcomes"], ids=array(job.prerequisites[-_INPUTS:]))
        job.further_inputs = job.prerequisites[:-_INPUTS]
        for outcome in job.inputs:
            start = text.start_of(outcome.body, _INPUTS_ROOM // len(job.inputs), json_size)
            if start != outcome.body:
                outcome.body = f"{start}\n(cut; `bus show {outcome.id}` prints it all)"
    return job


def json_size(words: str) -> int:
    """Returns how many bytes the words take inside a JSON string."""
    return len(json.dumps(words).encode()) - 2


def check(draft: Draft) -> None:
    if not vars(draft).keys() <= DRAFT_FIELDS:
        unknown = min(vars(draft).keys() - DRAFT_FIELDS)
        raise UsageError(f"a draft has no {unknown!r}; it has {', '.join(Draft.__annotations__)}")
    check_body(getattr(draft, "body", ""))
    for what in ("subject", "key", "latest"):
        if (words := getattr(draft, what)) is not None:
            _size(words, what)
            if len(words) > MAX_SUBJECT:
                raise LimitError(
                    f"the {what} is {len(words):,} characters, over the limit of {MAX_SUBJECT}",
                    "shorten it",
                )
    if draft.kind is not None and draft.kind not in KINDS:
        raise UsageError(f"unknown kind {draft.kind!r}", f"use one of {', '.join(KINDS)}")
    if draft.urgency not in delivery.BY_URGENCY:
        raise UsageError(
            f"unknown urgency {draft.urgency!r}", f"use {', '.join(delivery.BY_URGENCY)}"
        )
    if not (isinstance(draft.tries, int) and 1 <= draft.tries <= 1000):
        raise UsageError("tries must be a whole number from 1 to 1,000")
    if not isinstance(draft.priority, int) or abs(draft.priority) > 1_000_000:
        raise UsageError("priority must be a whole number from -1,000,000 to 1,000,000")
    if draft.timeout is not None and not (draft.queue or draft.kind == "delegate"):
        raise UsageError("--timeout goes with a job or with --wait", "for unread mail, use --ttl")
    if draft.timeout is not None and not text.milliseconds(draft.timeout, "timeout"):
        raise UsageError("a timeout of 0 would end every try at once", "leave it out for none")
    if not isinstance(draft.after, list | tuple) or {*map(type, draft.after)} - {int, str}:
        raise UsageError("after must be a list of ids, or of other drafts' keys")
    if draft.after and not (draft.queue or draft.kind == "delegate"):
        raise UsageError("only a job can come after another; add --queue, or --kind delegate")
    if len(draft.after) > dependencies.MOST:
        raise LimitError(f"a job can come after {dependencies.MOST:,} at most; add one between")
    if draft.priority and not draft.queue:
        raise UsageError("a mailbox is read in order", "priority goes with --queue")


def check_body(body: str) -> None:
    if _size(body, "body") > MAX_BODY:
        raise LimitError(
            "the body is over the limit of 1 MiB", "put it in a file and send the path"
        )
    if not body or body.isspace():
        raise UsageError("the body is empty", "give some text to send")


def _size(words: str, what: str) -> int:
    if not isinstance(words, str):
        raise UsageError(f"the {what} is {type(words).__name__}", "give it as a string")
    try:
        return len(words.encode())
    except UnicodeEncodeError:
        raise UsageError(f"the {what} is not UTF-8 text", "convert it, or send a path") from None


def check_room(store: Store, recipient: Agent) -> None:
    """Refuses what has just overfilled a mailbox. Outcomes and notices are never checked."""
    if registry.unread(store, recipient.agent_id) > MAX_UNREAD:
        raise LimitError(
            f"{recipient.name} would be over the limit of {MAX_UNREAD:,} unread messages",
            "let it catch up, or withdraw some with `bus cancel`",
        )


def already_sent(store: Store, sender: str, recipient: Agent, draft: Draft) -> int | None:
    """Returns the id that an earlier send with this draft's key got. Refuses another text."""
    sent = find_by_key(store, sender, recipient, draft.key, draft.project)
    if sent and not _is_same(get(store, sent), draft):
        raise RefusedError(
            f"key {draft.key!r} was used for #{sent}, which says something else; use a new key"
        )
    return sent


def origin_of(store: Store, message: Message) -> str | None:
    origin: str | None = store.value(SQL["origin"], id=message.id)
    return origin


def origin_of_answers(store: Store, asked: Message) -> str | None:
    """Returns the origin to give an answer. None means that the answer is never held.

    That is the usual case. But if a session asked under another mailbox's name, the answer has that
    session as its origin. Otherwise it could ask itself, and so send that mailbox anything.
    """
    origin = origin_of(store, asked)
    while origin not in (None, asked.from_agent) and asked.reply_to:
        earlier = get_all(store, [asked.reply_to])
        if not earlier or earlier[0].retried_as != asked.id:
            break
        asked, origin = earlier[0], origin_of(store, earlier[0])  # Its first try's sender asked.
    return None if origin == asked.from_agent else origin


def find_by_key(
    store: Store, sender: str, recipient: Agent, key: str | None, project: str | None = None
) -> int | None:
    ends = {"sender": sender, "recipient": recipient.agent_id, "project": project or ""}
    return store.value(SQL["by_key"], key=key, **ends) if key else None


def _is_same(message: Message, draft: Draft) -> bool:
    """Compares only the start of an outcome, since bus adds to what a child says."""
    has_body = (
        message.body.startswith(draft.body) if message.outcome else message.body == draft.body
    )
    return has_body and message.reply_to == draft.reply_to


def insert(
    store: Store,
    sender: str,
    recipient: Agent,
    draft: Draft,
    *,
    about: Message | None = None,
    lane: int | None = None,
    outcome: Ending | None = None,
) -> int:
    """Stores one checked message, as a follow-up to `about` if given, and returns its id."""
    kind = "delegate" if recipient.kind == "queue" else draft.kind or "notify"
    ends, origin = {"sender": sender, "recipient": recipient.agent_id}, draft.origin
    if lane is None and kind == "request" and (job := store.value(SQL["works_for"], **ends)):
        # A job stalls until its holder's question is answered, so that is as good as awaited.
        lane = delivery.ANSWER
        origin = origin_of_answers(store, get(store, job)) if origin == sender else origin
    elif lane is None:
        is_job = kind == "delegate" and draft.urgency == "high"
        lane = delivery.JOB if is_job else delivery.BY_URGENCY[draft.urgency]
    signal_unread(store, recipient, lane)
    may_have_a_parent = kind == "delegate" and sender != HUMAN
    message_id = store.insert(
        SQL["insert"],
        kind=kind,
        lane=lane,
        priority=draft.priority,
        reply_to=about and about.id,
        thread=about and (about.thread or about.id),
        outcome=outcome,
        key=draft.key or None,
        latest=draft.latest or None,
        expires_at=None if draft.ttl is None else store.now + text.milliseconds(draft.ttl, "ttl"),
        tries=draft.tries,
        timeout=None if draft.timeout is None else text.milliseconds(draft.timeout, "timeout"),
        subject=draft.subject or None,
        body=draft.body,
        origin=origin,
        project=draft.project or "",
        parent=store.value(SQL["parent"], sender=sender, reply_to=about and about.id)
        if may_have_a_parent
        else None,
        now=store.now,
        after_ids=",".join(map(str, draft.after)) or None,
        **ends,
    )
    if recipient.agent_id == HUMAN and lane != delivery.QUIET:
        from bus.messages import notify_user

        notify_user.arrange(store, sender, message_id)
    return message_id


def signal_unread(store: Store, recipient: Agent, lane: int) -> None:
    """Tells the recipient's listeners and hooks that a message of this class is arriving."""
    if recipient.kind == "queue" and recipient.agent_id not in store.to_notify:
        for member in registry.members(store, recipient.agent_id):
            store.notify(member.agent_id)
    store.notify(recipient.agent_id)
    if lane in delivery.MID_TURN:
        registry.alert(store, recipient)


def send_notice(
    store: Store,
    to: str,
    words: str,
    *,
    about: Message | None = None,
    lane: int = delivery.HIGH,
    once: str | None = None,
) -> None:
    """Sends a message from bus itself. With `once`, a later notice under that key is dropped."""
    recipient = registry.find(store, to)
    if recipient is None or recipient.kind in ("system", "remote"):  # Its own bus tells it.
        return
    if not find_by_key(store, SYSTEM, recipient, once):
        insert(store, SYSTEM, recipient, Draft(body=words, key=once), about=about, lane=lane)
