"""JSON for programs and agents, text for a person at a terminal."""

from __future__ import annotations

import os
import sys

from bus import text
from bus.fast.json import dumps
from bus.messages.model import PEER_DATA, Message, trust_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

INTERRUPTED = 3
TIMED_OUT = 124


def is_json(as_json: bool | None) -> bool:
    return not sys.stdout.isatty() if as_json is None else as_json


def line(words: str) -> None:
    """Flushes, since a message counts as read once it has left this process."""
    sys.stdout.buffer.write(words.encode(errors="replace") + b"\n")
    sys.stdout.buffer.flush()


def remark(words: str) -> None:
    """Prints one line on stderr."""
    print("bus:", text.line(words, 2000), file=sys.stderr)


def discard() -> None:
    """Drops what is still to be written to a stdout that has failed."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def json(**fields: Any) -> None:
    """Fields that are None are left out."""
    line(dumps({"ok": True} | {k: v for k, v in fields.items() if v is not None}))


def result(as_json: bool | None, words: str, /, **fields: Any) -> None:
    if is_json(as_json):
        json(**fields)
    else:
        line(text.visible(words))


def messages(
    as_json: bool | None,
    found: list[Message],
    /,
    *,
    tokens: bool = False,
    hint: str | None = None,
    **fields: Any,
) -> None:
    if is_json(as_json):
        listed = [message.as_json(token=tokens) for message in found]
        json(trust=trust_in(found), messages=listed, hint=hint, **fields)
    else:
        from bus.cli.terminal import mail as view

        view.messages(found, tokens=tokens, hint=hint)


def pages_as_json(pages: Iterator[list[Message]]) -> None:
    """Prints the one object that `messages` would, without holding all of it."""
    start = dumps({"ok": True, "trust": PEER_DATA, "messages": []}).removesuffix("]}")
    lead = start
    for page in pages:
        listed = dumps([message.as_json() for message in page])[1:-1]
        sys.stdout.buffer.write((lead + listed).encode(errors="replace"))
        lead = ","
    if lead == start:
        json(messages=[])
    else:
        line("]}")
