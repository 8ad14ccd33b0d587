"""What waits for the person's permission: dialogs, held mail, and work that a gate has stopped."""

import hashlib
from typing import TYPE_CHECKING, Literal

from bus import dialogs, trust
from bus.agents import registry
from bus.errors import NotFoundError, RefusedError, UsageError
from bus.fast.record import Record
from bus.messages import candidates, children, holds, places, storage
from bus.messages.model import Message
from bus.store.database import Store

if TYPE_CHECKING:  # Slow to import, and seldom needed.
    from bus.workers.landing.approvals import Waiting

_MOST = 200


class Approval(Record):
    id: int
    kind: Literal["dialog", "mail", "work"]
    agent: str
    """The agent at the dialog, the session that the mail came from, or the work's child."""
    to: str | None
    job: int | None
    words: str
    """The whole call, the whole message, or what the gates have found."""
    shown: str
    """Stands for exactly this. An answer that gives it is refused for anything else."""
    ts: int


def _of_dialog(dialog: dialogs.Dialog) -> Approval:
    return Approval(
        id=dialog.id,
        kind="dialog",
        agent=dialog.agent,
        to=None,
        job=dialog.job,
        words=dialog.call,
        shown=dialog.mark,
        ts=dialog.ts,
    )


def _of_mail(store: Store, message: Message) -> Approval:
    words = "\n".join(filter(None, [message.subject, message.body]))
    origin = holds.origin_name(store, message)
    return Approval(
        id=message.id,
        kind="mail",
        agent=origin,
        to=message.to_name,
        job=message.id if message.is_job else None,
        words=words,
        shown=hashlib.sha256(f"{origin}\0{message.to_agent}\0{words}".encode()).hexdigest()[:16],
        ts=message.ts,
    )


def _of_work(store: Store, work: "Waiting") -> Approval:
    child = children.of_job(store, work.job.id)
    agent = child and registry.find(store, child.agent_id)
    return Approval(
        id=work.job.id,
        kind="work",
        agent=agent.name if agent else work.job.to_name,
        to=work.record.terms.into,
        job=work.job.id,
        words=work.words,
        shown=work.shown,
        ts=work.since,
    )


def waiting(store: Store) -> list[Approval]:
    trust.require_user(store, "approve")
    with store.read():
        held = [_of_mail(store, message) for message in holds.waiting(store, _MOST)]
        if candidates.waiting(store):
            from bus.workers.landing import approvals

            held += [_of_work(store, work) for work in approvals.waiting(store)]
    return [*map(_of_dialog, dialogs.waiting(store)), *held]


def answer(
    store: Store, number: int, *, allows: bool, why: str | None, always: bool, shown: str | None
) -> Approval:
    """Answers one, and returns what it was."""
    trust.require_user(store, "approve" if allows else "deny")
    if not 0 < number < 1 << 63:
        raise NotFoundError(f"no message #{number}; `bus approve` lists what waits")
    with store.write(durable=False):
        places.note_an_answer(store)
    if dialog := dialogs.find(store, number):
        if always:
            raise UsageError(f"--always is for held mail, and #{number} is a dialog; leave it out")
        _require_same(_of_dialog(dialog), shown)
        notices = [notice.body for notice in storage.get_all(store, [number])]
        if allows and not shown and notices != [dialog.notice]:
            raise RefusedError(
                f"#{number} no longer says what its agent asks for; see that with `bus approve`, "
                "and answer it at the dialog or on the board"
            )
        dialogs.answer(store, dialog, allows=allows, why=why)
        return _of_dialog(dialog)
    if candidates.of(store, number) and (
        found := _answer_work(store, number, allows, why, always, shown)
    ):
        return found
    with store.write():
        held = [m for m in storage.get_all(store, [number]) if m.state == "withheld"]
        if not held:
            raise NotFoundError(
                f"#{number} waits for no answer here: it has had one, or its host takes one only "
                "at its own dialog; `bus approve` lists what waits"
            )
        _require_same(found := _of_mail(store, held[0]), shown)
        if allows:
            holds.approve(store, held[0], always=always)
        else:
            holds.deny(store, held[0], why)
    return found


def _answer_work(
    store: Store, job: int, allows: bool, why: str | None, always: bool, shown: str | None
) -> Approval | None:
    from bus.workers.landing import approvals

    with store.read():
        if not (work := approvals.find(store, job)):
            return None
        found = _of_work(store, work)
    if always:
        raise UsageError(f"--always is for held mail, and #{job} is a job's work; leave it out")
    if allows:
        approvals.approve(store, job, shown or work.shown)
    else:
        approvals.deny(store, job, shown or work.shown, why)
    return found


def _require_same(approval: Approval, shown: str | None) -> None:
    if shown not in (None, approval.shown):
        raise RefusedError(f"#{approval.id} is no longer what you were shown; look at it again")
