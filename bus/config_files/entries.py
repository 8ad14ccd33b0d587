"""Adds entries to lists in a host's settings, and later takes out only what it added."""

import hashlib
import json
from itertools import accumulate
from pathlib import Path
from typing import Any

from bus.config_files import atomic, findings, json_toml
from bus.config_files.json_toml import Document, is_blank, lookup
from bus.config_files.plan import Plan
from bus.errors import BusError

Entries = dict[str, list[Any]]
"""Values for lists, by dotted path, such as `permissions.allow`."""


def add(plan: Plan, path: Path, wanted: Entries, what: str, *, seed: str = "") -> None:
    """Adds the wanted entries, and removes those of an earlier install that are no longer wanted.

    A file that is missing or blank starts as the `seed`.
    """
    original = plan.read(path)
    document = json_toml.parse(path, seed if is_blank(original) else f"{original}")
    if atomic.is_read_only(path):
        _leave_to_the_user(plan, path, document, wanted)
        return
    record: dict[str, Any] = {"added": {}, "made": []}
    record |= {"digest": _digest(document), "margins": document.margins}
    record |= {"blank": original} if is_blank(original) else {}
    record = plan.receipt["edited"].setdefault(str(path), record)
    before = None if document.margins[0] else document.text()
    _withdraw(document, record, keep=wanted)
    for dotted, values in wanted.items():
        held = _list_at(document, dotted, record["made"], path)
        added = record["added"].setdefault(dotted, [])
        for value in [value for value in values if value not in held]:
            document.add(dotted.split("."), None, value)
            added += [] if value in added else [value]
    if document.text() != before:
        plan.write(path, document.text(), what)


def _leave_to_the_user(plan: Plan, path: Path, document: Document, wanted: Entries) -> None:
    for dotted, values in wanted.items():
        held = lookup(document.data, dotted)
        if missing := [each for each in values if not isinstance(held, list) or each not in held]:
            fix = f"add these to {dotted} yourself: {json.dumps(missing, ensure_ascii=False)}"
            plan.undone.append(findings.warn(f"{path} is read-only", fix))


def withdraw(plan: Plan, path: Path, what: str) -> None:
    """Removes what `add` added, and keeps what others have changed since."""
    record = plan.receipt["edited"].pop(str(path), None)
    if not record or not (original := plan.read(path)):
        return
    document = json_toml.parse(path, original)
    _withdraw(document, record, keep={})
    # A file that install made may since have been moved to a dotfiles repository.
    is_linked_since = record.get("blank", "") is None and path.is_symlink()
    if _digest(document) == record["digest"] and not is_linked_since:
        plan.write(path, record.get("blank", document.text(record["margins"])), what)
    else:
        plan.write(path, document.text(document.margins), what)


def adopt(plan: Plan, path: Path, found: Entries) -> None:
    """Records entries as bus's own, for an install whose receipt is lost."""
    if plan.read(path):
        made = [step for dotted in found for step in accumulate(dotted.split("."), "{}.{}".format)]
        record = {"added": found, "made": made, "digest": None}
        plan.receipt["edited"].setdefault(str(path), record)


def _digest(document: Document) -> str:
    """Returns a hash for the receipt, which holds no copy because settings can hold secrets."""
    return hashlib.sha256(document.text().encode()).hexdigest()


def _withdraw(document: Document, record: dict[str, Any], keep: Entries) -> None:
    for dotted, values in record["added"].items():
        for value in [value for value in reversed(values) if value not in keep.get(dotted, ())]:
            values.remove(value)
            held = lookup(document.data, dotted)
            if isinstance(held, list) and value in held:
                document.remove([*dotted.split("."), held.index(value)])
    for dotted in reversed(record["made"]):
        if lookup(document.data, dotted) in ([], {}):
            document.remove(dotted.split("."))


def _list_at(document: Document, dotted: str, made: list[str], path: Path) -> list[Any]:
    keys = dotted.split(".")
    for depth, key in enumerate(keys):
        kind, here = list if depth + 1 == len(keys) else dict, ".".join(keys[: depth + 1])
        parent = lookup(document.data, ".".join(keys[:depth])) if depth else document.data
        if key not in parent:
            document.add(keys[:depth], key, kind())
            made += [] if here in made else [here]
        if not isinstance(lookup(document.data, here), kind):
            shape = "a list" if kind is list else "an object"
            raise BusError(f"{here} in {path} is not {shape}", fix="fix it. Nothing was changed")
    return list(lookup(document.data, dotted))
