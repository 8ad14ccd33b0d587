"""Adds entries to lists in a host's settings, and later takes out only what it added."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bus import settings
from bus.errors import BusError
from bus.install.plan import Plan, read_text
from bus.store import jsontext

Entries = dict[str, list[Any]]
"""Values for lists, by dotted path, such as `permissions.allow`."""


def load(path: Path) -> dict[str, Any]:
    try:
        found = json.loads(
            (read_text(path) or "").strip() or "{}", object_pairs_hook=jsontext.without_repeats
        )
        if not isinstance(found, dict):
            raise ValueError("it is not an object")
    except (ValueError, RecursionError) as error:
        raise BusError(f"{path} is not valid JSON ({error}); fix it. Nothing was changed") from None
    return found


def lookup(document: dict[str, Any], dotted: str) -> Any:
    node: Any = document
    for key in dotted.split("."):
        node = node.get(key) if isinstance(node, dict) else None
    return node


def _receipt_path(host: str) -> Path:
    return Path(settings.folder(), f"installed-{host}.json")


def set_entries(plan: Plan, host: str, path: Path, wanted: Entries, what: str) -> None:
    """Makes bus's entries be `wanted`. With none, restores the file to what it held before."""
    edit(plan, host, path, load, _dumps_like, wanted, what)


def edit(
    plan: Plan,
    host: str,
    path: Path,
    parse: Callable[[Path], dict[str, Any]],
    dumps: Callable[[Any, str], str],
    wanted: Entries,
    what: str,
) -> None:
    """As `set_entries`, in any format. `dumps` is given the document and the text it came from."""
    receipts = load(_receipt_path(host))
    receipt = receipts.pop(str(path), None)
    if not wanted and not receipt:  # Whatever state that file is in, nothing in it is ours.
        return
    original, document = read_text(path), parse(path)
    receipt = receipt or {"added": {}, "made": [], "had_no_file": original is None}
    before = dumps(document, original or "\n")

    for dotted, values in receipt["added"].items():
        held = lookup(document, dotted)
        for value in [v for v in values if v not in wanted.get(dotted, ())]:
            values.remove(value)
            if isinstance(held, list) and value in held:
                held.remove(value)
    for dotted, values in wanted.items():
        held = _list_at(document, dotted, receipt["made"], path)
        missing = [value for value in values if value not in held]
        for value in missing:
            held.append(value)
        added = receipt["added"].setdefault(dotted, [])
        added += [value for value in missing if value not in added]
    for dotted in reversed(receipt["made"]):
        parent, _, key = dotted.rpartition(".")
        if lookup(document, dotted) in ([], {}):
            del (lookup(document, parent) if parent else document)[key]

    # The receipt is written before the entries and removed after them, so none is ever orphaned.
    if wanted:
        receipts[str(path)] = receipt
        plan.write(_receipt_path(host), json.dumps(receipts, indent=2) + "\n", None)
    if not document and receipt["had_no_file"]:
        plan.remove(path, what)
    elif (after := dumps(document, original or "\n")) != before:
        plan.write(path, after, what)
    if not wanted and receipts:
        plan.write(_receipt_path(host), json.dumps(receipts, indent=2) + "\n", None)
    elif not wanted:
        plan.remove(_receipt_path(host), None)


def _list_at(document: dict[str, Any], dotted: str, made: list[str], path: Path) -> list[Any]:
    node: Any = document
    keys = dotted.split(".")
    for depth, key in enumerate(keys, 1):
        kind, here = list if depth == len(keys) else dict, ".".join(keys[:depth])
        if key not in node:
            node[key] = kind()
            made += [here] if here not in made else []
        node = node[key]
        if not isinstance(node, kind):
            shape = "a list" if kind is list else "an object"
            raise BusError(f"{here} in {path} is not {shape}; fix it. Nothing was changed")
    return node  # type: ignore[no-any-return]


def _dumps_like(document: dict[str, Any], original: str) -> str:
    indent = re.search(r'^([ \t]+)"', original, re.MULTILINE)
    text = json.dumps(document, indent=indent[1] if indent else 2, ensure_ascii=False)
    text += "\n" if original.endswith("\n") else ""
    return text.replace("\n", "\r\n") if "\r\n" in original else text
