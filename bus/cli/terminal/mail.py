"""Whole messages, as `inbox` and `show` print them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rich.text import Text

from bus import text
from bus.cli.terminal.style import age, show, state_of
from bus.messages import reports
from bus.messages.model import Message, trust_in

if TYPE_CHECKING:
    from bus.wake.forecast import Forecast


def _full_text(message: Message, *, token: bool = False) -> Text:
    facts = [f"{message.kind} from {message.from_name}"]
    facts += [f"to #{message.reply_to}"] if message.reply_to else []
    facts += [f"(job {message.outcome})"] if message.outcome else []
    facts += ["(repeat)"] if message.is_repeat else []
    aside = age(message.ts) + (f", token {message.token}" if token and message.token else "")
    shown = Text.assemble(
        (f"#{message.id} ", "bold"), text.line(" ".join(facts)), (f", {aside}", "dim")
    )
    if message.subject:
        shown.append(f": {text.line(message.subject)}", "bold")
    return shown.append("\n" + text.quoted(text.visible(message.body).rstrip("\n")))


def messages(found: list[Message], *, tokens: bool, hint: str | None) -> None:
    parts = [Text(trust, "dim")] if (trust := trust_in(found)) else []
    parts += [_full_text(message, token=tokens) for message in found]
    show(*parts, *([Text(hint, "dim")] if hint else []), wrap=False)


def story(message: Message, replies: list[Message], forecast: Forecast) -> None:
    """Prints a message, its state and history, and its replies."""
    steps = ", ".join(f"{step['event']} {age(step['ts'])}" for step in message.history)
    note = forecast.detail if message.status == "new" else message.note
    status = Text.assemble(state_of(message), text.line(f"; to {message.to_name}; {steps}"))
    status.append(f" ({text.line(note, 400)})" if note else "")
    if message.is_job and (measured := reports.summary(message.report or {}, None)):
        status.append("\n" + text.visible(measured))
    trust = Text(trust_in([message, *replies]) or "", "dim")
    if message.retried_as:  # How its old try ended is no longer news.
        status.append(f"\nIt was retried as #{message.retried_as}, which `bus show` has.")
        replies = []
    show(trust, _full_text(message), status, *map(_full_text, replies), wrap=False)
