"""JSON through SQLite, which is loaded anyway. Importing `json` takes longer than a whole send."""

from __future__ import annotations

import apsw

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_sqlite = apsw.Connection(":memory:")

# JSON allows these raw, but a terminal obeys them and some readers split lines at them.
_ESCAPED = {chr(code): f"\\u{code:04x}" for code in (*range(0x7F, 0xA0), 0x2028, 0x2029)}


def dumps(value: object) -> str:
    text: str = _sqlite.execute("SELECT json(?)", (apsw.jsonb_encode(value),)).get
    for sign in "\x7f" if text.isascii() else _ESCAPED:  # `translate` takes forty times as long.
        text = text.replace(sign, _ESCAPED[sign])
    return text


def loads(text: str) -> Any:
    """For what programs wrote. Raises ValueError."""
    try:
        return apsw.jsonb_decode(_sqlite.execute("SELECT jsonb(?)", (text,)).get)
    except (ValueError, apsw.SQLError):
        # A JavaScript host that cuts a string inside an emoji writes half a surrogate pair,
        # which SQLite refuses.
        import json

        return json.loads(json.dumps(json.loads(text), ensure_ascii=False).encode(errors="replace"))


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An `object_pairs_hook` for what people wrote, where neither of two keys may be lost."""
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {key!r} appears twice")
        found[key] = value
    return found
