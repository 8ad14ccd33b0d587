"""What the page can do, each as a form and its handler.

A form names its target and the state that was shown. One that stores text has a key, so that
sending it again stores nothing more.
"""

from pydantic import BaseModel, ConfigDict, Field

from bus import trust
from bus.api.whole import Bus
from bus.board.views import Json
from bus.messages.model import Draft, Message


class Form(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Send(Form):
    to: str | None = None
    queue: str | None = None
    kind: str | None = None
    subject: str | None = None
    body: str
    reply_to: int | None = None
    key: str | None = None


def send(bus: Bus, form: Send) -> Json:
    # With no kind, a message about a question would answer it.
    draft = Draft(**form.model_dump()).but(kind=form.kind or (None if form.queue else "notify"))
    return _receipt(bus, bus.post(draft).copies)


def _receipt(bus: Bus, copies: list[Message]) -> Json:
    """Says what happens next, for each recipient."""
    return {"sent": [{"to": m.to_name, "detail": bus.outlook(m).detail} for m in copies]}


class Answer(Form):
    id: int
    body: str
    fail: bool = False
    key: str | None = None


def answer(bus: Bus, form: Answer) -> Json:
    return _receipt(bus, [bus.answer_if_open(form.id, form.body, fail=form.fail, key=form.key)])


class Cancel(Form):
    id: int
    seen: str


def cancel(bus: Bus, form: Cancel) -> Json:
    bus.cancel_if_still(form.id, form.seen)
    return {}


class Dismiss(Form):
    ids: list[int] = Field(max_length=10_000)


def dismiss(bus: Bus, form: Dismiss) -> Json:
    bus.dismiss(*form.ids)
    return {}


class NewCard(Form):
    subject: str
    description: str = ""
    agent: str | None = None
    key: str | None = None


def add_card(bus: Bus, form: NewCard) -> Json:
    return {"key": bus.add_card(form.subject, form.description, agent=form.agent, key=form.key).key}


class Move(Form):
    key: str
    column: str
    seen: str
    agent: str | None = None


def move(bus: Bus, form: Move) -> Json:
    return bus.move_card(form.key, form.column, agent=form.agent, seen=form.seen).as_json()


class Retry(Form):
    seen: dict[int, str] = Field(min_length=1, max_length=2000)
    """Each job's id, and the version of its card."""


def retry(bus: Bus, form: Retry) -> Json:
    return {"retried": [moved.as_json() for moved in bus.retry_cards(form.seen)]}


class Approve(Form):
    id: int
    shown: str = Field(min_length=1)
    always: bool = False


def approve(bus: Bus, form: Approve) -> Json:
    bus.approve(form.id, always=form.always, shown=form.shown)
    return {}


class Deny(Form):
    id: int
    shown: str = Field(min_length=1)
    why: str = Field("", max_length=200)
    """No longer than what the sender of held mail is told."""


def deny(bus: Bus, form: Deny) -> Json:
    bus.deny(form.id, form.why.strip() or None, shown=form.shown)
    return {}


class Reject(Form):
    id: int
    why: str = Field("", max_length=10_000)
    with_dependents: bool = False
    redo: bool = False
    key: str | None = None
    """Not needed: a job can be rejected only once."""


def reject(bus: Bus, form: Reject) -> Json:
    why = form.why.strip() or None
    return bus.reject(form.id, why, with_dependents=form.with_dependents, redo=form.redo).as_json()


class Peek(Form):
    agent: str
    screen: bool = False


def peek(bus: Bus, form: Peek) -> Json:
    # The board acts as the person, who may peek at anyone, so it must not be an agent's own.
    trust.require_user(bus.store, "board")
    return bus.peek_at(form.agent, screen=form.screen).as_json()
