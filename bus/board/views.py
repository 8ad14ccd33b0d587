"""What the page is sent: plain data, with long text cut to what a list shows."""

from typing import Any

from pydantic import BaseModel, Field

from bus import text
from bus.api import Bus
from bus.api.roster import AgentInfo
from bus.cards.model import Card, project_of
from bus.errors import NotFoundError
from bus.messages.model import Message

Json = dict[str, Any]

_NEEDS = 50
_SHOWN = 10_000  # Characters of a body that a thread shows until it is asked for all.


class View(BaseModel):
    """What one page is looking at."""

    agent: str | None = None
    project: str | None = None
    cards: int = Field(50, ge=1, le=2000)
    """For each column."""
    messages: int = Field(100, ge=1, le=10_000)
    """How far back the list of threads goes."""
    thread: int | None = Field(None, ge=1)
    """A message of the thread that is open."""
    thread_length: int = Field(100, ge=1, le=10_000)


def sections(bus: Bus, view: View) -> Json:
    """Returns the page's parts, by name."""
    return {
        "agents": [_agent(agent) for agent in bus.agents(everyone=True)],
        "queues": list(bus.jobs(limit=1).queues),
        "needs": _needs(bus),
        "cards": _columns(bus, view),
        "threads": threads(bus, view.messages),
        "thread": _thread(bus, view.thread, view.thread_length) if view.thread else None,
    }


def _agent(agent: AgentInfo) -> Json:
    shown = "agent_id name kind status activity unread groups will_wake why_not budget"
    return {field: getattr(agent, field) for field in shown.split()} | {
        "project": project_of(agent)
    }


def _needs(bus: Bus) -> Json:
    found = bus.needs(limit=_NEEDS + 1)
    return {"needs": [need.as_json() for need in found[:_NEEDS]], "more": len(found) > _NEEDS}


def _columns(bus: Bus, view: View) -> Json:
    try:
        found = bus.cards(agent=view.agent, project=view.project, limit=view.cards + 1)
    except NotFoundError:  # The agent has been pruned, or merged into another.
        return {}
    return {
        column: {
            "cards": list(map(_short_card, cards[: view.cards])),
            "more": len(cards) > view.cards,
        }
        for column, cards in found.items()
    }


def _short_card(card: Card) -> Json:
    return card.but(description=text.line(card.description, 160)).as_json()


def whole_card(card: Card) -> Json:
    return card.but(description=text.visible(card.description)).as_json()


def threads(bus: Bus, limit: int, search: str | None = None) -> Json:
    """Returns the threads of the latest `limit` messages or matches, the newest first."""
    found = bus.log(search=search, limit=limit)
    latest: dict[int, Message] = {}
    for message in reversed(found):
        latest.setdefault(message.thread or message.id, message)
    roots = {message.id: message for message in found}
    roots |= {root.id: root for root in bus.stored(latest.keys() - roots.keys())}
    listed = []
    for thread, message in latest.items():
        root = roots.get(thread, message)
        title = root.preview(120)
        preview = text.line(message.body, 160) if root.subject or root is not message else ""
        listed.append(_envelope(message) | {"thread": thread, "title": title, "preview": preview})
    return {"threads": listed, "more": len(found) == limit}


def _thread(bus: Bus, member: int, limit: int) -> Json:
    try:
        found = bus.log(thread=member, limit=limit + 1)
    except NotFoundError:
        found = []
    messages = [message_view(bus, message, _SHOWN) for message in found[-limit:]]
    root = (found[0].thread or found[0].id) if found else member
    return {"of": member, "root": root, "messages": messages, "more": len(found) > limit}


def message_view(bus: Bus, message: Message, length: int | None = None) -> Json:
    waiting = bus.outlook(message).detail if message.status == "new" else None
    return _envelope(message) | {
        "subject": text.line(message.subject or ""),
        "body": text.visible(message.body[:length]),
        "is_cut": length is not None and len(message.body) > length,
        "note": text.line(waiting or message.note or "", 400),
    }


def _envelope(message: Message) -> Json:
    same = "id ts from_agent from_name to_agent to_name kind is_open"
    return {field: getattr(message, field) for field in same.split()} | {"state": _state(message)}


def _state(message: Message) -> str:
    """Returns the status, in the words that a person would use for this kind of message."""
    if message.status == "claimed":
        if message.is_job:
            return "parked" if message.is_parked else "in progress"
        return "delivered"
    if message.status == "done" and not message.is_job:
        return "open" if message.is_open else "answered" if message.answered_at else "read"
    return "unread" if message.status == "new" else message.status
