"""`--envelope`: one JSON object, or one a line, whose keys are the command's flags."""

import os
import re
from collections.abc import Callable, Iterator
from typing import Any

from bus.agents.model import Agent
from bus.cli import body_input, fast_parser
from bus.errors import LimitError, RefusedError, UsageError
from bus.messages import json_lines
from bus.messages.model import MAX_UNREAD
from bus.system import folders, git

MAX_BYTES = 128 << 20
_SLOW_PIPE = "write the envelope to a file and give its path"


def read(
    source: str, command: Callable[..., Any], session: Agent | None
) -> dict[int, dict[str, Any]]:
    """Returns each object as the command's keyword arguments, by the line that it starts on."""
    data = _load(source, session)
    if len(data) > MAX_BYTES:
        raise LimitError("the envelope is over the limit of 128 MiB; send it in parts")
    keys = {
        flag[2:].replace("-", "_"): (name, kind)
        for name, (kind, declared) in fast_parser.declarations(command).items()
        for flag in declared.flags
        if name not in ("envelope", "as_json")
    }
    found: dict[int, dict[str, Any]] = {}
    for line, fields in json_lines.values(body_input.decode(data, "the envelope"), "envelope line"):
        if line in found or not isinstance(fields, dict):
            raise UsageError(
                f'envelope line {line}: write one object a line, like {{"body": "hi"}}'
            )
        if len(found) == MAX_UNREAD:
            raise LimitError(f"the envelope is over the limit of {MAX_UNREAD:,} lines; split it")
        found[line] = dict(_arguments(fields, keys, line))
    if not found:
        raise UsageError('the envelope is empty; write one object a line, like {"body": "hi"}')
    return found


def _load(source: str, session: Agent | None) -> bytes:
    if source == "-":
        return body_input.read_stdin(MAX_BYTES, _SLOW_PIPE)
    path = os.path.realpath(folders.absolute(source))
    # Agents run `bus send` unasked, so it must not read what they would have to ask for.
    if session:
        root = os.path.realpath(git.ask(".", "rev-parse", "--show-toplevel") or session.cwd or ".")
        if not any(os.path.commonpath([top, path]) == top for top in (root, folders.absolute())):
            raise RefusedError(f"{source} is outside the project; use `--envelope - < FILE`")
    try:
        with open(os.open(source, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            return body_input.read(file.fileno(), source, MAX_BYTES, _SLOW_PIPE)
    except OSError as error:
        raise UsageError(f"cannot read {source} ({error.strerror}); check the path") from None


def _arguments(
    fields: dict[str, Any], keys: dict[str, tuple[str, Any]], line: int
) -> Iterator[tuple[str, Any]]:
    for key, value in fields.items():
        name, kind = keys.get(key.strip().lower().replace("-", "_"), ("", None))
        if not name:
            raise UsageError(f"envelope line {line}: unknown key {key!r}; use {', '.join(keys)}")
        if value is None:
            continue
        if kind is bool:
            wanted, fits = "true or false", isinstance(value, bool)
        elif name == "after":
            value = value if isinstance(value, list) else [value]
            wanted, fits = "a list of ids or keys", all(type(item) in (str, int) for item in value)
        elif kind == int | None:
            whole = re.fullmatch(r"(-?[0-9]{1,18})(\.0+)?", str(value))  # As pandas writes one.
            value = int(whole[1]) if whole else None
            wanted, fits = "a whole number", value is not None
        else:
            several = value if isinstance(value, list) and name == "to" else [value]
            wanted, fits = "a string", all(type(item) in (str, int) for item in several)
            value = [str(item) for item in several] if name == "to" else str(value)
        if not fits:
            raise UsageError(f"envelope line {line}: {key!r} must be {wanted}; nothing was sent")
        yield name, value
