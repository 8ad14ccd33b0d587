"""Reads Pi's command line, so that neither a child nor a resumed session has more tools."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterator, Mapping

OF_TOOLS = ("--tools", "--exclude-tools", "--no-tools", "--no-builtin-tools")
INHERITED = (*OF_TOOLS, "--no-mcp", "--extension", "--no-extensions", "--no-approve")
"""What binds a session's children too. An extension may be a guard."""

# The model and the name are in the session itself, and a key must not be stored.
_LASTING = (
    *INHERITED,
    *("--agent-dir", "--session-dir", "--offline", "--approve", "--models", "--skill"),
    *("--no-skills", "--no-context-files", "--system-prompt", "--append-system-prompt"),
)
_PATHS = ("--agent-dir", "--session-dir", "--extension", "--skill")
_WITH_A_VALUE = (
    *_PATHS,
    *("--tools", "--exclude-tools", "--models", "--system-prompt", "--append-system-prompt"),
    *("--name", "--api-key"),
)
_LONG = {
    "-t": "--tools",
    "-xt": "--exclude-tools",
    "-nt": "--no-tools",
    "-nbt": "--no-builtin-tools",
    "-e": "--extension",
    "-ne": "--no-extensions",
    "-a": "--approve",
    "-na": "--no-approve",
    "-ns": "--no-skills",
    "-nc": "--no-context-files",
    "-n": "--name",
}
_VARIABLES = {"--agent-dir": "PI_CODING_AGENT_DIR", "--session-dir": "PI_CODING_AGENT_SESSION_DIR"}
_BUILT_IN = ["read", "bash", "powershell", "edit", "write", "grep", "find", "ls"]


def _read(words: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Yields each word in its long form, with its value if it is known to take one."""
    rest = iter(words)
    for word in rest:
        flag = _LONG.get(word, word)
        yield flag, [*rest] if flag == "--" else [next(rest, "")] if flag in _WITH_A_VALUE else []


def only(words: list[str], flags: Collection[str]) -> list[str]:
    return [word for flag, value in _read(words) if flag in flags for word in (flag, *value)]


def without(words: list[str], flags: Collection[str]) -> list[str]:
    return [word for flag, value in _read(words) if flag not in flags for word in (flag, *value)]


def lasting(words: list[str], env: Mapping[str, str], folder: str) -> list[str]:
    """Returns what a resumed session must be given again, in a form that holds in any folder."""
    given = [
        word for flag, name in _VARIABLES.items() if env.get(name) for word in (flag, env[name])
    ]
    kept = []
    for flag, value in _read(only([*given, *words], _LASTING)):
        path = os.path.join(folder, *value)
        kept += [flag, path] if flag in _PATHS and os.path.exists(path) else [flag, *value]
    return kept


def _selection(words: list[str]) -> tuple[list[list[str]], list[str], list[str]]:
    """Returns the lists that a tool must be in, the tools that are added, and those excluded."""
    lists: list[list[str]] = []
    added, excluded = [], []
    for flag, value in _read(words):
        names = "".join(value).replace(",", " ").split()
        if flag == "--no-tools":
            lists.append([])
        elif flag in ("--no-builtin-tools", "--exclude-tools"):
            excluded += names if value else _BUILT_IN
        elif flag == "--tools" and names and names[0][0] in "+-":
            added += [name for name in names if name[0] == "+"]
            excluded += [name[1:] for name in names if name[0] == "-"]
        elif flag == "--tools":
            lists.append(names)
    return lists, added, excluded


def takes_tools_away(words: list[str]) -> bool:
    lists, _, excluded = _selection(words)
    return bool(lists or excluded)


def of_a_child(words: list[str]) -> list[str]:
    """Makes one selection of tools that fits every one given, since Pi would obey only the last.

    A list always has the tool that reports on a job.
    """
    from fnmatch import fnmatchcase

    lists, chosen, excluded = _selection(words)
    if lists:
        named = (name for each in lists for name in each)
        chosen = [n for n in named if all(any(fnmatchcase(n, p) for p in each) for each in lists)]
        chosen.append("bus_reply")
        # Pi keeps every MCP tool unless the list names some, or is empty.
        if not _names_mcp(chosen) and any(_names_mcp(each) or not each for each in lists):
            excluded.append("mcp__*")
    merged = without(words, OF_TOOLS)
    for flag, names in (("--tools", chosen), ("--exclude-tools", excluded)):
        merged += [flag, ",".join(dict.fromkeys(names))] if names else []
    return merged


def _names_mcp(names: list[str]) -> bool:
    return any(name.startswith("mcp__") for name in names)
