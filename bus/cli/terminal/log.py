"""The table of `bus log`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from functools import cache

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from bus import text
from bus.cli.terminal.style import (
    COLOURS,
    Cell,
    age,
    console,
    rendered,
    show,
    state_word,
    subject_and_body,
    write,
)
from bus.messages.model import PEER_DATA, Message

_GAP = "  "
_NARROWEST = 4


def log(pages: Iterator[list[Message]], last_id: int) -> None:
    """Prints a table as its pages come. A column widens if a later page needs that.

    rich's own table needs all its rows first, and takes many times as long over each.
    """
    headings = "ID", "SENT", "FROM → TO", "KIND", "STATE", "MESSAGE", ""
    rows: list[list[Cell]] = [[(heading, "dim") for heading in headings]]
    wanted = [len(f"#{last_id}"), len("59s ago"), 0, 0, 0]  # Ages grow while it prints.
    for page in pages:
        if rows:
            show(Text(PEER_DATA, "dim"))
        rows += map(_log_cells, page)
        columns = [set(column) for column in zip(*rows, strict=True)][: len(wanted)]
        wanted = [
            max(least, *(cell_len(words) for words, _ in column))
            for least, column in zip(wanted, columns, strict=True)
        ]
        longest = max(cell_len(subject + body) for *_, (subject, _), (body, _) in rows)
        *widths, room = _narrowed([*wanted, longest])
        padded = [
            {cell: _padded(cell, width) for cell in column}
            for column, width in zip(columns, widths, strict=True)
        ]
        write(
            [
                _GAP.join([*map(dict.__getitem__, padded, row), _joined(row[-2:], room)])
                for row in rows
            ]
        )
        rows = []
    if rows:
        show(Text("No messages.", "dim"))


def log_line(message: Message) -> None:
    cells = _log_cells(message)
    facts = [_template(style).format(words) for words, style in cells[:-2]]
    write([_GAP.join([*facts, _joined(cells[-2:], sys.maxsize)])])


def _log_cells(message: Message) -> list[Cell]:
    """The last two, the subject and the body, share a column."""
    is_awaiting, word = message.status == "done" and message.is_open, state_word(message)
    return [
        (f"#{message.id}", "bold"),
        (age(message.ts), "dim"),
        (_ends(message.from_name, message.to_name), ""),
        (message.kind, ""),
        ("open", "yellow") if is_awaiting else (word, COLOURS.get(word, "dim")),
        *subject_and_body(message),
    ]


@cache
def _ends(sender: str, recipient: str) -> str:
    return text.line(f"{sender} → {recipient}")


@cache
def _template(style: str) -> str:
    """Returns `{}` between the codes, if any, that give it this style on this terminal."""
    return rendered(Text("{}", style), wrap=False).rstrip("\n")


def _cut(words: str, width: int) -> str:
    if (len(words) if words.isascii() else cell_len(words)) <= width:
        return words
    return set_cell_size(words, width - 1) + "…" if width > 0 else ""


def _narrowed(widths: list[int]) -> list[int]:
    """Returns the widths, with the widest cut until they fit the window."""
    widths = list(widths)
    for _ in range(sum(widths) + len(_GAP) * (len(widths) - 1) - console().width):
        widths[widths.index(max(widths))] -= max(widths) > _NARROWEST
    return widths


def _padded(cell: Cell, width: int) -> str:
    words = _cut(cell[0], width)
    return _template(cell[1]).format(words) + " " * (width - cell_len(words))


def _joined(cells: list[Cell], width: int) -> str:
    """Returns two cells as one, cut to the width."""
    (first, first_style), (second, second_style) = cells
    words = _cut(first + second, width)
    parts = (words[: len(first)], first_style), (words[len(first) :], second_style)
    return "".join(_template(style).format(part) for part, style in parts if part)
