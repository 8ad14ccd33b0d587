"""Puts a model's tool calls, and their results, into words."""

from __future__ import annotations

from bus import text
from bus.fast import json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MAIN_ARGUMENTS = ("command", "cmd", "file_path", "filePath", "path")


def words_in(result: object) -> str:
    """The text of a tool's result, whatever its shape."""
    if isinstance(result, dict | list):
        return "\n".join(map(words_in, result.values() if isinstance(result, dict) else result))
    return str(result)


def whole_call(payload: dict[str, Any]) -> str:
    """Returns a tool call with every argument, so that whoever allows it has seen all of it."""
    given = payload.get("tool_input")
    arguments = dict(given) if isinstance(given, dict) else {"input": given}
    first = f": {arguments.pop('command')}" if isinstance(arguments.get("command"), str) else ""
    lines = [
        f"{name}: {v if isinstance(v, str) else json.dumps(v)}" for name, v in arguments.items()
    ]
    return "\n".join([f"{payload.get('tool_name')}{first}", *lines])


def questions_in_words(questions: list[dict[str, Any]]) -> str:
    """Returns the questions of a dialog, each with its choices."""
    lines = []
    for asked in questions:
        lines.append(asked.get("question", ""))
        for option in asked.get("options") or ():
            lines.append(f"- {option.get('label')}: {option.get('description', '')}".rstrip(": "))
    return "\n".join(lines).strip()


def call_in_words(tool: str, arguments: dict[str, Any]) -> str:
    """Returns a tool call as one line, such as `Bash(make test)`."""
    main = next(filter(None, map(arguments.get, _MAIN_ARGUMENTS)), None) or words_in(arguments)
    return f"{tool}({text.line(str(main))})"
