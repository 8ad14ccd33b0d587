"""Reads a plan's file, in whichever form it is."""

import os
import re
from pathlib import Path

from bus import text
from bus.errors import BusError, LimitError, UsageError
from bus.messages.model import MAX_SUBJECT
from bus.system import folders
from bus.workers import private, project
from bus.workers.plans import json_forms, markdown, order
from bus.workers.plans.model import Plan

LARGEST = 8 << 20
_LONGEST_NAME = 40


def of_file(path: str, folder: str | None) -> Plan:
    """`folder` is in the project that the plan is for."""
    file = Path(folders.absolute(os.path.expanduser(path)))
    try:
        with file.open("rb") as opened:
            data = opened.read(LARGEST + 1)
    except OSError as error:
        raise UsageError(
            f"cannot read {path} ({error.strerror}); name a plan's file, or a queue with --queue"
        ) from None
    file, root = file.parent.resolve() / file.name, project.root_of(folder)
    place = file.relative_to(root) if file.is_relative_to(root) else Path(file.name)
    return of_text(data, path, "-".join(re.findall(r"\w+", str(place.with_suffix("")))))


def of_text(data: bytes, source: str, name: str = "") -> Plan:
    """A plan with no name is named for its content."""
    try:
        if len(data) > LARGEST:
            raise LimitError("it is over the limit of 8 MiB; split it")
        if "\0" in (content := re.sub(r"\r\n?", "\n", data.decode("utf-8-sig"))):
            raise UnicodeError  # As UTF-16 has.
        is_json = re.match(r'\s*(\[\s*)?\{\s*"|\s*\[\s*\]\s*$', content)
        items, remarks = (json_forms.read(content), []) if is_json else markdown.read(content)
        if not items:
            raise UsageError("it has no job; add one")
        order.require_sound(items)
    except UnicodeError:
        raise UsageError(f"{source} is not UTF-8 text; save it as UTF-8") from None
    except BusError as error:
        raise type(error)(f"{source}: {error}") from None
    for item in items:
        item.subject = text.line(item.subject, MAX_SUBJECT)
    if len(name) > _LONGEST_NAME:
        name = f"{name[-_LONGEST_NAME + 7 :].strip('-')}-{private.digest(name)[:6]}"
    return Plan(name or f"plan-{private.digest(content)[:6]}", items, remarks)
