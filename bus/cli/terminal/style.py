"""The console, colours and cells that every view shares."""

from __future__ import annotations

import sys
from functools import cache
from typing import TYPE_CHECKING, Any

from rich.console import Console, RenderableType
from rich.text import Text

from bus import text
from bus.messages.model import Message
from bus.system import clock

if TYPE_CHECKING:
    from rich.table import Table


Cell = tuple[str, str]
"""Words and their style."""

_ROWS_PER_CHUNK = 200
COLOURS = {
    "new": "yellow",
    "claimed": "cyan",
    "done": "green",
    "failed": "red",
    "busy": "cyan",
    "blocked": "bold red",
    "idle": "green",
    "checking": "cyan",
    "limited": "yellow",
    "withheld": "bold yellow",
    "put back": "yellow",
    "ok": "green",
    "warn": "yellow",
    "fail": "red",
}


@cache
def console() -> Console:
    return Console(width=None if sys.stdout.isatty() else 400, highlight=False, markup=False)


def rendered(*parts: RenderableType, wrap: bool = True) -> str:
    with console().capture() as capture:
        for part in parts:
            console().print(part, soft_wrap=not wrap)
    return capture.get()


def write(lines: list[str]) -> None:
    """Writes without rich, so that a closed pipe raises an error."""
    sys.stdout.buffer.write("".join(line.rstrip(" ") + "\n" for line in lines).encode())
    sys.stdout.buffer.flush()


def show(*parts: RenderableType, wrap: bool = True) -> None:
    write(rendered(*parts, wrap=wrap).splitlines())


def table(headings: tuple[str, ...], rows: list[list[Text]]) -> Table:
    """Returns a table of one-line cells. In a narrow window, the widest columns are cut.

    rich spends most of its time per cell, so each chunk of rows is one row of tall cells.
    """
    from rich.table import Table

    made = Table(box=None, show_header=False, pad_edge=False)
    newline = Text("\n", no_wrap=True, overflow="ellipsis")
    rows = [[Text(heading, "dim") for heading in headings], *rows]
    for start in range(0, len(rows), _ROWS_PER_CHUNK):
        made.add_row(*map(newline.join, zip(*rows[start : start + _ROWS_PER_CHUNK], strict=True)))
    return made


def state(word: str) -> Text:
    return Text(word, COLOURS.get(word, "dim"))


def cost(report: dict[str, Any]) -> str:
    """Returns dollars where the host reports them, and else tokens."""
    if report.get("cost_usd"):
        return text.dollars(report["cost_usd"])
    return text.count(report["tokens"], "token") if report.get("tokens") else ""


def age(timestamp: int) -> str:
    return text.age(clock.now() - timestamp)


def state_word(message: Message) -> str:
    if message.retried_as or (message.is_job and "rejected" in (message.report or {})):
        return "retried" if message.retried_as else "rejected"
    is_named = message.state in ("parked", "waiting", "withheld", "checking")
    return message.state if is_named else message.status


def state_of(message: Message) -> Text:
    return state(state_word(message))


def subject_and_body(message: Message) -> tuple[Cell, Cell]:
    subject = text.line(message.subject) + " " if message.subject else ""
    # A plan's job has a label, and then its first line.
    title = message.is_job and (message.subject or "").rpartition(": ")[2]
    is_said = message.body == message.subject or (title and title in message.body[:250])
    body = "" if is_said else text.line(message.body, 100)
    return (subject, "bold"), (body, "")
