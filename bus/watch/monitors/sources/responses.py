"""Turns what a server or a command said into items that can be compared."""

import io
import json
from collections.abc import Callable
from typing import Any

from bus import text
from bus.errors import BusError
from bus.watch.monitors import schema
from bus.watch.monitors.sources.base import LARGEST_REPLY, Item

_MOST_ELEMENTS = 50_000
_LAID_OUT = 4 * LARGEST_REPLY  # Indenting multiplies the size by the depth.
_ENCODER = json.JSONEncoder(indent=1, sort_keys=True, ensure_ascii=False)


def items(
    key: str, reply: str, as_json: bool, detection: schema.Detection, redact: Callable[[str], str]
) -> dict[str, Item]:
    room = _LAID_OUT

    def item(value: Any) -> Item:
        nonlocal room
        laid_out = io.StringIO()
        for piece in _ENCODER.iterencode(value):
            if (room := room - laid_out.write(piece)) < 0:
                raise BusError("the JSON is too large and deep to lay out; use `text-diff`")
        return Item.of(laid_out.getvalue(), redact)

    if as_json:
        try:
            document = _without(json.loads(reply, parse_float=_number), detection.ignore_paths)
            if not detection.collection:
                return {key: item(document)}
            elements = _elements(document, detection.collection)
            return {text.line(redact(name), 300): item(each) for name, each in elements.items()}
        except (ValueError, RecursionError):
            if detection.collection:
                raise BusError("the reply is not JSON; a collection needs that") from None
    return {key: Item.of(reply, redact)}


def _number(spelling: str) -> float:
    """Parses a number so that 1.0 and 1 compare as the same."""
    number = float(spelling)
    return int(number) if number.is_integer() else number


def _names(path: str) -> list[str]:
    return [] if path == "$" else path.removeprefix("$.").split(".")


def _at(value: Any, names: list[str]) -> Any:
    for name in names:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _without(value: Any, paths: list[str]) -> Any:
    for names in filter(None, map(_names, paths)):
        if isinstance(holder := _at(value, names[:-1]), dict):
            holder.pop(names[-1], None)
    return value


def _elements(document: Any, collection: schema.Collection) -> dict[str, Any]:
    listed, key = _at(document, _names(collection.path)), collection.key
    if not isinstance(listed, list):
        raise BusError(f"the reply has no list at {collection.path}; correct collection.path")
    if len(listed) > _MOST_ELEMENTS:
        raise BusError(f"the list has over {_MOST_ELEMENTS:,} elements; ask for fewer")
    elements = {}
    for element in listed:
        identity = _at(element, [key])
        name = f"{key} {json.dumps(identity, sort_keys=True)}"
        if identity is None or name in elements:
            raise BusError(f"not every element has a {key} of its own; correct collection.key")
        elements[name] = _without(element, collection.ignore_paths)
    return elements
