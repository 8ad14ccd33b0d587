"""What the page is sent: plain data, with long text cut to what a list shows."""

import math
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from bus import text
from bus.api.approvals import Approval
from bus.api.roster import AgentInfo
from bus.api.whole import Bus
from bus.board import markdown, patches, search
from bus.cards import mail
from bus.cards.model import CANCELLED, Card, project_of
from bus.errors import NotFoundError, RefusedError
from bus.messages import outcomes
from bus.messages.model import Message

Json = dict[str, Any]

_NEIGHBOURS = 5  # On each side of a message that a long thread is opened at.
_SHOWN = 10_000  # Characters of a body that a thread shows until it is asked for all.


class View(BaseModel):
    """What one page is looking at."""

    tab: Literal["cards", "plans", "review"] = "cards"
    agent: str | None = None
    project: str | None = None
    hours: int = Field(12, ge=1, le=10_000)
    """How far back the summary of the work goes."""
    cards: int = Field(50, ge=1, le=2000)
    """For each column."""
    needs: int = Field(50, ge=1, le=2000)
    card: str | None = None
    """The key of the card that is open."""
    search: str = Field("", max_length=1000)
    messages: int = Field(100, ge=1, le=10_000)
    """How far back the list of threads goes."""
    thread: int | None = Field(None, ge=1)
    """The message at which a thread is open."""
    answer: int | None = Field(None, ge=1)
    """The message of that thread that is being answered."""
    thread_length: int = Field(100, ge=1, le=10_000)


class _Check(BaseModel):
    passed: bool
    rounds: int = 0
    output: str = ""
    base_fails: bool = False
    unchecked: bool = False


class _Kept(BaseModel):
    folder: str
    paths: list[str]


class _Flag(BaseModel):
    files: list[str]
    reason: str


class _Review(BaseModel):
    verdict: str
    words: str


class _Rejection(BaseModel):
    why: str | None


class _Report(BaseModel, allow_inf_nan=False):
    """The shape that the page relies on. An agent can write anything into the database."""

    check: _Check | None = None
    branch: str | None = None
    into: str | None = None
    landed: str | None = None
    commits: int | None = None
    files: int = 0
    insertions: int = 0
    deletions: int = 0
    uncommitted: list[str] = []
    ignored: list[str] = []
    unsigned: bool = False
    flags: dict[str, _Flag] = {}
    reviews: list[_Review] = []
    kept: _Kept | None = None
    rejected: _Rejection | None = None
    denied: list[str] = []


def sections(bus: Bus, view: View) -> Json:
    """Returns the page's parts by name, apart from those that read all of history."""
    waiting = _approvals(bus)
    return {
        "approvals": None if waiting is None else {a.id: _approval(a) for a in waiting},
        "agents": [_agent(agent) for agent in bus.agents(everyone=True)],
        "queues": bus.queue_names(),
        "needs": _needs(bus, waiting, view.needs),
        "night": bus.last_night(),
        "cards": _columns(bus, view) if view.tab == "cards" else None,
        "plans": _plans(bus) if view.tab == "plans" else None,
        "card": _open_card(bus, view.card) if view.card else None,
        "threads": _threads(bus, bus.log(limit=view.messages), view.messages),
        "thread": _thread(bus, view.thread, view) if view.thread else None,
    }


def matches(bus: Bus, view: View) -> Json:
    found = search.find(bus, view.search, view.messages)
    return {"matches": _threads(bus, found, view.messages, view.search) | {"of": view.search}}


def totals(bus: Bus, view: View) -> Json:
    try:
        counts = bus.card_counts(agent=view.agent, project=view.project)
    except NotFoundError:
        counts = {}
    return {
        "work": bus.jobs(limit=1, since=f"{view.hours}h").totals | {"of": view.hours},
        "projects": bus.project_names(),
        "counts": {"of": [view.agent or "", view.project or ""], "columns": counts},
    }


def _address(agent_id: str, name: str) -> str:
    """Returns what goes on meaning this agent when it is renamed. Another machine's has a name."""
    return name if "@" in agent_id else agent_id


def _agent(agent: AgentInfo) -> Json:
    shown = "agent_id name kind status activity unread groups will_wake why_not budget"
    return {field: getattr(agent, field) for field in shown.split()} | {
        "project": project_of(agent),
        "address": _address(agent.agent_id, agent.name),
    }


def _approvals(bus: Bus) -> list[Approval] | None:
    """Returns None to a board that runs inside an agent's session."""
    try:
        return bus.approvals()
    except RefusedError:
        return None


def _approval(approval: Approval) -> Json:
    return {"id": approval.id, "shown": approval.shown, "job": approval.job}


def whole_approval(bus: Bus, number: int) -> Json:
    for each in bus.approvals():
        if each.id == number:
            return each.as_json() | {"words": text.visible(each.words)}
    raise NotFoundError(f"#{number} no longer waits for your approval")


def _needs(bus: Bus, waiting: list[Approval] | None, most: int) -> Json:
    found = bus.needs(limit=most + 1, approvals=waiting)
    needs = [need.as_json() | {"has_exited": need.has_exited} for need in found[:most]]
    return {"needs": needs, "more": len(found) > most}


def _columns(bus: Bus, view: View) -> Json:
    try:
        found = bus.cards(agent=view.agent, project=view.project, limit=view.cards + 1)
        failed = len(bus.failed_jobs(agent=view.agent, project=view.project))
    except NotFoundError:  # The agent has been pruned.
        return {}
    return {
        column: {
            "cards": list(map(_card, cards[: view.cards])),
            "more": len(cards) > view.cards,
            "failed": failed if column == CANCELLED else 0,
        }
        for column, cards in found.items()
    }


def failed_cards(bus: Bus, view: View) -> Json:
    jobs = bus.failed_jobs(agent=view.agent, project=view.project)
    return {"cards": [_card(bus.card(job)) for job in jobs]}


def _report(card: Card) -> _Report | None:
    try:
        return _Report.model_validate(card.report) if card.report else None
    except ValidationError:
        return None


def _card(card: Card) -> Json:
    report = _report(card)
    return vars(card) | {
        "description": text.line(card.description, 160),
        "spent": {name: each for name, each in card.spent.items() if math.isfinite(each)},
        "report": report and report.model_dump(exclude={"check": {"output"}}),
    }


def _plans(bus: Bus) -> Json:
    found = bus.plans()
    plans = [[vars(step) | {"card": _card(step.card)} for step in plan] for plan in found.plans]
    return {"plans": plans, "is_cut": found.is_cut}


def _open_card(bus: Bus, key: str) -> Json:
    try:
        found = bus.card_details(key)
    except NotFoundError:
        return {"of": key, "card": None}
    report, diff = _report(found.card), found.diff
    description, result = found.card.description.strip(), found.result
    if output := report and report.check and report.check.output:  # It has a section of its own.
        result = result and result.replace(outcomes.with_output(output), "")
    return {
        "of": key,
        "card": _card(found.card),
        "description": (
            None
            if description in ("", found.card.subject)
            else markdown.tree(found.card.description)
        ),
        "result": result and markdown.tree(result),
        "output": output and text.visible(output),
        "diff": diff and {"files": patches.files(diff.patch), "is_cut": bool(diff.is_cut)},
        "prerequisites": list(map(_card, found.prerequisites)),
        "children": list(map(_card, found.children)),
    }


def _threads(bus: Bus, found: list[Message], limit: int, query: str = "") -> Json:
    """Returns the threads of these messages, each by the last of them, and the last first."""
    latest: dict[int, Message] = {}
    for message in reversed(found):
        latest.setdefault(message.thread or message.id, message)
    roots = {message.id: message for message in found}
    roots |= {root.id: root for root in bus.stored(latest.keys() - roots.keys())}
    listed = []
    for thread, message in latest.items():
        root = roots.get(thread, message)
        title = root.preview(120)
        preview = search.excerpt(message.body, query, 160)
        is_repeat = preview == title or not (root.subject or preview.startswith("…"))
        if root is message and is_repeat:
            preview = ""
        listed.append(_envelope(message) | {"thread": thread, "title": title, "preview": preview})
    return {"threads": listed, "more": len(found) >= limit}


def _thread(bus: Bus, member: int, view: View) -> Json:
    """Returns the thread's latest messages, its open questions, and those around the place."""
    try:
        found = bus.log(thread=member, limit=view.thread_length + 1)
    except NotFoundError:
        found = []
    latest = found[-view.thread_length :]
    wanted, others = {member, view.answer or member}, []
    if has_more := len(found) > len(latest):
        root = found[0].thread or found[0].id
        others = [m for m in bus.open_work(limit=1000) if (m.thread or m.id) == root]
        others += bus.log(thread=member, before=member, limit=_NEIGHBOURS)
        others += bus.log(thread=member, after=member, limit=_NEIGHBOURS)
    earlier = bus.stored({*wanted, *(m.id for m in others)} - {m.id for m in latest})

    def shown(message: Message) -> Json:
        return _message(bus, message, None if message.id in wanted else _SHOWN)

    return {
        "of": member,
        "root": (found[0].thread or found[0].id) if found else member,
        "earlier": list(map(shown, earlier)),
        "more": has_more,
        "messages": list(map(shown, latest)),
    }


def _message(bus: Bus, message: Message, length: int | None) -> Json:
    waiting = bus.outlook(message).detail if message.status == "new" else None
    return _envelope(message) | {
        "from_address": _address(message.from_agent, message.from_name),
        "to_address": _address(message.to_agent, message.to_name),
        "subject": text.visible(message.subject or ""),
        "preview": text.visible(message.body[:400]) + "…" * (len(message.body) > 400),
        "body": markdown.tree(message.body[:length]),
        "is_cut": length is not None and len(message.body) > length,
        "note": text.line((message.to_agent != "human" and waiting) or message.note or "", 400),
    }


def whole_message(message: Message) -> Json:
    return _envelope(message) | {
        "subject": text.line(message.subject or ""),
        "body": markdown.tree(message.body),
    }


def _envelope(message: Message) -> Json:
    same = "id ts from_agent from_name to_agent to_name kind is_open"
    return {field: getattr(message, field) for field in same.split()} | {
        "state": mail.state_of(message),
        "is_owed": mail.is_owed(message),
    }
