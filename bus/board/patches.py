"""Splits a job's patch into files, each with its name and what became of it."""

import codecs
import re
from typing import Any

from bus import text

_MODES = {
    "100644": "a plain file",
    "100755": "executable",
    "120000": "a link",
    "160000": "a submodule",
}


def files(patch: str) -> list[dict[str, Any]]:
    """Returns each file's `name`, the `facts` that its lines do not show, and those `lines`."""
    return [_file(part) for part in re.split(r"(?m)^diff --git ", patch)[1:]]


def _file(part: str) -> dict[str, Any]:
    head, start, rest = part.partition("\n@@")
    names, _, head = head.partition("\n")
    pairs = re.findall(r"(?m)^((?:old|new|new file|deleted file) mode|rename \w+) (.*)", head)
    said: dict[str, str] = dict(pairs)
    # Unless the file was renamed, its name stands there twice.
    name = _unquoted(said.get("rename to", "")) or _unquoted(names[len(names) // 2 + 1 :])[2:]
    mode = {key: _MODES.get(value, value) for key, value in said.items()}
    kind = re.search(r"(?m)^(?:index \S+|deleted file mode) (1[26]0000)$", head)
    facts = [
        kind and _MODES[kind[1]],
        "rename from" in said and f"renamed from {_unquoted(said['rename from'])}",
        "new file mode" in said and f"new, {mode['new file mode']}".removesuffix(", a plain file"),
        "deleted file mode" in said and "deleted",
        "new mode" in said and f"was {mode.get('old mode')}, now {mode['new mode']}",
        "\nBinary files " in f"\n{head}" and "binary",
    ]
    return {
        "name": name,
        "facts": [*filter(None, facts)],
        "lines": text.visible(f"{start[1:]}{rest}".replace("\r", "␍")).removesuffix("\n"),
    }


def _unquoted(name: str) -> str:
    """git quotes an unusual name as C would."""
    if name.startswith('"') and name.endswith('"'):
        raw = codecs.decode(name[1:-1].encode(), "unicode_escape", "replace")
        name = raw.encode("latin-1", "replace").decode(errors="replace")
    return text.visible(name).replace("\n", "␊")
