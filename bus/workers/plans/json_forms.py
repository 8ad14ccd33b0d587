"""Reads a plan that is JSON lines, or a JSON array. Its only order is what `after` says."""

from typing import Any

from bus.messages import json_lines
from bus.workers import private
from bus.workers.plans.model import Item, fault, require_room

_KINDS: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("body", "key", "subject", "timeout", "queue"), (str, int)),
    **dict.fromkeys(("priority", "tries"), (int,)),
    "after": (list, str, int),
}


def read(content: str) -> list[Item]:
    items: list[Item] = []
    for line, value in json_lines.values(content, "line"):
        for entry in value if isinstance(value, list) else [value]:
            items.append(_item(line, entry))
            require_room(len(items))
    return items


def _item(line: int, entry: object) -> Item:
    if not isinstance(entry, dict):
        raise fault(line, 'write each job like {"key": "a", "body": "Do it.", "after": ["b"]}')
    given: dict[str, Any] = {k.strip().lower(): v for k, v in entry.items() if v is not None}
    for name, value in given.items():
        if name not in _KINDS:
            raise fault(line, f"unknown key {name!r}; use {', '.join(_KINDS)}")
        if type(value) not in _KINDS[name]:
            raise fault(line, f"{name!r} has the wrong type; correct it")
    if not (body := str(given.get("body", ""))).strip():
        raise fault(line, "a job has no body; add one")
    title = str(given.get("subject") or body.strip().split("\n")[0])
    key, after = str(given.get("key", "")), given.get("after", [])
    return Item(
        line=line,
        key=key or private.digest(title, body)[:8],
        title=title,
        own_text=body,
        subject=f"{key}: {title}" if key else title,
        body=body,
        names=[*map(str, after if isinstance(after, list) else [after])],
        keeps_order=False,
        fields={name: given[name] for name in ("priority", "tries", "timeout") if name in given},
    )
