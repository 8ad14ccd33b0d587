"""`send` and `reply` as a model's tools, for `bus mcp` and a host's plugin.

hooks/tools.json defines them. Every session pays for those words, so they are few.
"""

from __future__ import annotations

from bus import assets, text
from bus.errors import UsageError
from bus.fast import json
from bus.messages.model import Draft

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bus.api.whole import Bus

with open(assets.path("hooks/tools.json"), encoding="utf-8") as _file:
    DEFINITIONS: dict[str, dict[str, Any]] = json.loads(_file.read())

_TYPES = {"string": str, "integer": int, "boolean": bool, "array": list}
_LISTED = 20


def call(
    bus: Bus, name: str, arguments: dict[str, Any], call_id: str | None = None
) -> dict[str, Any]:
    """Runs a tool. A second call with the same `call_id` sends nothing again."""
    given = _checked(name, arguments)
    key = given.pop("key", call_id)
    if name == "reply":
        sent = [bus.reply(given.pop("id"), key=key, **given)]
    elif ("to" in given) == ("queue" in given):
        raise UsageError("give either `to` or `queue`")
    elif given.get("after") and "to" in given:
        raise UsageError("only a job can come after another; give `queue` with `after`")
    else:
        sent = bus.post(Draft(key=key, **given)).copies
    receipts = [{"id": m.id, "to": m.to_name} | bus.outlook(m).as_json() for m in sent[:_LISTED]]
    hint = bus.advice_for_asker(sent[0]) if name == "send" and sent[0].kind != "notify" else None
    extras = {"more": len(sent[_LISTED:]), "hint": hint}
    return {"sent": receipts} | {field: value for field, value in extras.items() if value}


def _checked(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """Refuses an unknown argument, since `failed` for `fail` would report a job as done."""
    schema = DEFINITIONS[name]["inputSchema"]
    known, given = schema["properties"], {k: v for k, v in arguments.items() if v is not None}
    if unknown := given.keys() - known.keys():
        raise UsageError(
            f"{name} has no argument {text.line(min(unknown), 40)!r}; it takes {', '.join(known)}"
        )
    if missing := [field for field in schema["required"] if field not in given]:
        raise UsageError(f"{name} needs `{missing[0]}`; give it")
    for field, value in given.items():
        if not _fits(value, known[field]):
            raise UsageError(f"`{field}` must be {json.dumps(known[field])}; correct it")
    return given


def _fits(value: Any, schema: dict[str, Any]) -> bool:
    if "enum" in schema:
        return value in schema["enum"]
    is_right_type = type(value) is _TYPES[schema["type"]]
    return is_right_type and (
        "items" not in schema or all(_fits(v, schema["items"]) for v in value)
    )
