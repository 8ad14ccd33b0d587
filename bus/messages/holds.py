"""Holds mail from a session that asks before it acts, for a reader that never asks.

Otherwise the first could act through the second. Such mail has an `origin`, which is set as it is
stored. It is held as it is sent if that is already known to be needed, and else before it is read.
"""

from __future__ import annotations

import os

from bus import settings, text
from bus.agents import registry
from bus.agents.model import HUMAN, SYSTEM
from bus.errors import BusError, RefusedError
from bus.fast import json
from bus.messages import children, delivery, pools, receive, states, storage
from bus.messages.model import Draft
from bus.store.database import array, queries
from bus.system import projects

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.agents.model import Agent
    from bus.messages.model import Message
    from bus.store.database import Store

SQL = queries(__file__)

HIDDEN = "(not shown: it is from a session that asks before it acts, and has had no approval)"
_LONGEST_FILE_NAME = 255  # Bytes.


def screen_sent(store: Store, ids: list[int], recipients: list[Agent]) -> None:
    """Holds those of the new messages whose readers are known never to ask."""
    for recipient in recipients:
        is_queue = recipient.kind == "queue"
        members = registry.members(store, recipient.agent_id) if is_queue else [recipient]
        readers = [reader for reader in members if reader.never_asks]
        if is_queue and pools.never_asks(store, recipient.agent_id):
            readers = [recipient]
        for reader in readers:
            _hold(store, recipient, to_hold(store, recipient, reader, ids), tells_sender=False)


def screen_mailbox(store: Store, mailbox: Agent, reader: Agent | None = None) -> None:
    """Holds the mail that needs approval, before a session that never asks can read it."""
    if mailbox.kind != "queue":
        _hold(store, mailbox, to_hold(store, mailbox, reader))
        return
    # A queue can be very long, so only the jobs that are next in line are looked at.
    while screen(store, mailbox, receive.unread_ids(store, mailbox.agent_id), reader):
        pass


def screen(store: Store, mailbox: Agent, ids: list[int], reader: Agent | None = None) -> bool:
    """As `screen_mailbox`, for these messages. Returns whether it held any."""
    held = to_hold(store, mailbox, reader, ids)
    _hold(store, mailbox, held)
    return bool(held)


def to_hold(
    store: Store, mailbox: Agent, reader: Agent | None, ids: list[int] | None = None
) -> dict[str, list[int]]:
    """Returns, by origin, the mailbox's unread mail that this reader must not get unapproved."""
    if ids is None:
        marked = store.rows(SQL["all_marked"], mailbox=mailbox.agent_id)
    else:
        marked = store.rows(SQL["marked"], ids=array(ids), mailbox=mailbox.agent_id)
    alike: dict[tuple[str, str | None], list[int]] = {}
    for message_id, origin, project in marked:
        alike.setdefault((origin, project), []).append(message_id)
    held: dict[str, list[int]] = {}
    for (origin, project), found in alike.items():
        if not _may_reach(store, origin, project, mailbox, reader):
            held.setdefault(origin, []).extend(found)
    return held


def _hold(
    store: Store, recipient: Agent, held: dict[str, list[int]], *, tells_sender: bool = True
) -> None:
    for origin, ids in held.items():
        states.withhold(store, ids)
        name = _name(store, origin)
        words = (
            f"#{ids[0]} from {name} waits for approval, since {recipient.name} acts without asking."
        )
        once = f"held {origin} {recipient.agent_id} {store.now // 600_000}"
        storage.send_notice(store, HUMAN, f"{words} `bus approve` shows all that waits.", once=once)
        if tells_sender:
            storage.send_notice(
                store, origin, f"{words} No reply is needed.", lane=delivery.LOW, once=once
            )


def without_unapproved_words(store: Store, reader: Agent, messages: list[Message]) -> list[Message]:
    """Blanks what a reader that never asks could otherwise read with no approval.

    That is mail which is held, was denied or is yet to be screened, and mail that came to the
    reader's name before it had it. What others have received is history, and stays.
    """
    origins = dict(store.rows(SQL["origins"], ids=array(message.id for message in messages)))

    def is_hidden(message: Message) -> bool:
        if message.state == "withheld":
            return True
        is_history = message.read_at and reader.agent_id not in (message.to_agent, message.holder)
        if message.id not in origins or message.is_claimed_by(reader) or is_history:
            return False
        mailbox = registry.get(store, message.to_agent)
        return not _may_reach(store, origins[message.id], message.project, mailbox, reader)

    return [m.but(subject=None, body=HIDDEN) if is_hidden(m) else m for m in messages]


def _may_reach(
    store: Store, origin: str, project: str | None, mailbox: Agent, reader: Agent | None
) -> bool:
    child, name = children.of_agent(store, origin), _name(store, origin)
    for each in filter(None, (mailbox, reader)):
        if each.agent_id in (origin, child and child.parent):
            return True
        if os.path.exists(path := _pair(name, each.name)):
            line, allowed = _projects(store, origin, project, each), _allowed_in(path)
            if not allowed:  # It is older than projects, and holds for those that first use it.
                _allow(path, line)
            if not allowed or line in allowed:
                return True
    return not settings.load().hold_mail


def _projects(store: Store, origin: str, project: str | None, recipient: Agent) -> str:
    """Returns the line of a pair's file that names the projects at both ends."""
    sender = registry.find(store, origin)
    theirs = project if recipient.kind == "queue" else projects.of(recipient.cwd)
    return json.dumps([projects.of(sender.cwd) if sender else None, theirs or None])


def _allowed_in(path: str) -> list[str]:
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return [line.strip() for line in file if line.strip()]
    except OSError:
        return ["unreadable"]


def _allow(path: str, line: str) -> None:
    try:
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        with open(path, "a", encoding="utf-8") as file:
            file.write(f"{line}\n")
    except OSError as error:
        if not os.path.exists(path):  # Else this is a sandbox, which cannot write there.
            raise BusError(f"cannot write {path} ({error.strerror})", "check its folder") from None


def _name(store: Store, origin: str) -> str:
    agent = registry.find(store, origin)
    return agent.name if agent else origin


def _pair(origin: str, recipient: str) -> str:
    """Returns the file that lists the projects in which the first may reach the second."""
    pair = " to ".join(registry.key(name).replace("/", "_") for name in (origin, recipient))
    if len(pair.encode()) > _LONGEST_FILE_NAME:
        import hashlib

        pair = f"{pair[:40]} {hashlib.sha256(pair.encode()).hexdigest()}"
    return os.path.join(settings.folder(), "allowed", pair)


def origin_name(store: Store, message: Message) -> str:
    return _name(store, storage.origin_of(store, message) or message.from_agent)


def waiting(store: Store, limit: int) -> list[Message]:
    return storage.get_all(store, store.column(SQL["waiting"], limit=limit))


def _require_held(message: Message) -> None:
    if message.state != "withheld":
        raise RefusedError(f"#{message.id} waits for no approval; `bus approve` lists what does")


def approve(store: Store, message: Message, *, always: bool) -> list[int]:
    """Lets it through, and with `always` all else between that pair. Returns the ids."""
    _require_held(message)
    ids = [message.id]
    if always:
        origin = storage.origin_of(store, message) or message.from_agent
        line = _projects(store, origin, message.project, registry.get(store, message.to_agent))
        _allow(_pair(_name(store, origin), message.to_name), line)
        ids = store.column(SQL["same_pair"], id=message.id)
    store.run(SQL["unmark"], ids=array(ids))
    states.release(store, ids)
    return ids


def deny(store: Store, message: Message, why: str | None) -> None:
    _require_held(message)
    note = "the person did not approve it" + (f": {text.line(why)}" if why else "")
    states.end(store, [message.id], "cancelled", note=note)
    sender = registry.get(store, message.from_agent)
    if sender.kind != "system" and not message.is_job:
        lane = delivery.ANSWER if message.kind == "request" else delivery.LOW
        answer = Draft(
            body=f"#{message.id} to {message.to_name} was not sent: {note}.", kind="reply"
        )
        storage.insert(store, SYSTEM, sender, answer, about=message, lane=lane)
