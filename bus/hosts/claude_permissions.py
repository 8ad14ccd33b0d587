"""Keeps a Claude Code child within its parent's permissions."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from bus.errors import RefusedError

# For each mode of the parent, the modes that allow nothing more.
_NO_WIDER = {
    "plan": {"plan"},
    "dontAsk": {"plan", "dontAsk"},
    "default": {"plan", "dontAsk", "default", "manual"},
    "acceptEdits": {"plan", "dontAsk", "default", "manual", "acceptEdits"},
    "auto": {"plan", "dontAsk", "default", "manual", "acceptEdits", "auto"},
}

# What an agent may pass, each with one value. An allow-list, because hosts gain options that
# widen permissions faster than a list of those could follow.
_HARMLESS = {
    "--append-system-prompt",
    "--disallowed-tools",
    "--disallowedTools",
    "--effort",
    "--fallback-model",
    "--max-budget-usd",
    "--model",
    "--permission-mode",
}

# What confines the parent and so must confine the child, with how many values each can take.
_MANY = 1 << 20
_INHERITED = {
    "--agent": 1,
    "--disallowed-tools": _MANY,
    "--disallowedTools": _MANY,
    "--setting-sources": 1,
    "--settings": 1,
    "--strict-mcp-config": 0,
    "--tools": _MANY,
}

_MANAGED = ("/etc/claude-code", "/Library/Application Support/ClaudeCode")


def _parent() -> psutil.Process:
    try:
        parent = psutil.Process(int(os.environ["CLAUDE_PID"]))
        parent.cmdline()
    except (KeyError, ValueError, psutil.Error):
        raise RefusedError(
            "this session's permissions cannot be seen from here; run it outside the sandbox"
        ) from None
    return parent


def proven(mode: str) -> str:
    """The recorded mode comes from the state folder, so the widest needs the host's own word."""
    if mode != "bypassPermissions":
        return mode
    started_with = " ".join(_parent().cmdline())
    return mode if mode in started_with or "skip-permissions" in started_with else "acceptEdits"


def within(parent_mode: str | None, extra: list[str]) -> list[str]:
    """The child's options. With no parent mode, a person is delegating and may choose freely."""
    if parent_mode is None:
        return extra
    if parent_mode == "bypassPermissions":
        return ["--permission-mode", parent_mode, *extra]
    mode = parent_mode = parent_mode if parent_mode in _NO_WIDER else "default"
    options, words = [], iter(extra)
    for word in words:
        flag, equals, attached = word.partition("=")
        value = attached if equals else next(words, "")
        is_mode = flag == "--permission-mode"
        if flag not in _HARMLESS or (is_mode and value not in _NO_WIDER[parent_mode]):
            raise RefusedError(
                f"{word} could give the child more permission than you have (mode {parent_mode}); "
                "leave it out, or ask your user to run the command"
            )
        mode = value if is_mode else mode
        options += [] if is_mode else [f"{flag}={value}"]
    return ["--permission-mode", mode, *options]


def inherited(config: str, project: str, folder: str) -> list[str]:
    """Options that carry the parent's own limits to a child that works in `folder`."""
    options, settings = _started_with()
    if os.path.realpath(folder) != os.path.realpath(project):
        _carry_over(settings, _shared_settings(config), project, folder)
    return [*options, "--settings=" + json.dumps(settings)] if settings else options


def denials(config: str, project: str) -> list[str]:
    """What the parent may not do unasked, by any of its settings or its command line."""
    options, given = _started_with()
    files = [given, *_project_settings(project), *_shared_settings(config)]
    narrowing = [
        word for word in options if word.startswith(("--agent", "--disallowed", "--tools"))
    ]
    return [*_rules(files, "deny"), *_rules(files, "ask"), *_hidden(files), *narrowing]


def _started_with() -> tuple[list[str], dict[str, Any]]:
    """The parent's confining options, and what its --settings hold."""
    parent = _parent()
    options: list[str] = []
    settings: dict[str, Any] = {}
    for flag, value in _confining(parent.cmdline()):
        if flag != "--settings":
            options.append(flag if value is None else f"{flag}={value}")
        elif value:
            inline = value.lstrip().startswith("{")
            settings = json.loads(value) if inline else _read(Path(parent.cwd(), value))
    return options, settings


def _confining(command: list[str]) -> Iterator[tuple[str, str | None]]:
    flag, room = "", 0
    for word in command[1 : command.index("--") if "--" in command else None]:
        if word.startswith("-"):
            flag, equals, value = word.partition("=")
            room = 0 if equals else _INHERITED.get(flag, 0)
            if flag in _INHERITED and not room:
                yield flag, value if equals else None
        elif room:
            room -= 1
            yield flag, word


def _carry_over(
    settings: dict[str, Any], shared: list[dict[str, Any]], project: str, folder: str
) -> None:
    """A session reads only its own folder's settings: the parent's would be lost, others gained."""
    own, other = _project_settings(project), _project_settings(folder)
    everything = [settings, *own, *shared]
    allowed = _rules(everything, "allow")
    if gained := [rule for rule in _rules(other, "allow") if rule not in allowed]:
        raise RefusedError(
            f"the settings in {folder} allow {gained[0]}, which is more permission than you have; "
            "ask your user to run the command"
        )
    for kind in ("deny", "ask"):
        # A relative path is meant both where the parent is and where the child will be.
        relative = [rule for rule in _rules(everything, kind) if re.match(_RELATIVE, rule)]
        anchored = [re.sub(_RELATIVE, lambda m: f"{m[1]}(/{project}/", rule) for rule in relative]
        if rules := [*_rules(own, kind), *anchored]:
            settings.setdefault("permissions", {}).setdefault(kind, []).extend(dict.fromkeys(rules))
    for file in own:
        if sandbox := file.get("sandbox"):
            settings["sandbox"] = sandbox | settings.get("sandbox", {})


_RELATIVE = r"^(Read|Edit|Write)\((?!//|~)(?:\.?/)?"


def _project_settings(folder: str) -> list[dict[str, Any]]:
    """The one that prevails comes first."""
    return [_read(Path(folder, ".claude", f"settings{local}.json")) for local in (".local", "")]


def _shared_settings(config: str) -> list[dict[str, Any]]:
    """The user's and the administrator's, which hold in every folder."""
    managed = [path for top in _MANAGED for path in Path(top).glob("managed-settings*/*.json")]
    managed += [Path(top, "managed-settings.json") for top in _MANAGED]
    own = [Path(config, name) for name in ("settings.json", "remote-settings.json")]
    return [*map(_read, own + managed)]


def _rules(files: list[dict[str, Any]], kind: str) -> list[str]:
    return [rule for file in files for rule in file.get("permissions", {}).get(kind, [])]


def _hidden(files: list[dict[str, Any]]) -> list[str]:
    return [
        f"{kind} {path}"
        for file in files
        for kind in ("denyRead", "denyWrite")
        for path in file.get("sandbox", {}).get("filesystem", {}).get(kind, ())
    ]


def _read(path: Path) -> dict[str, Any]:
    try:
        file = dict(json.loads(path.read_bytes().strip() or "{}"))
        rules = [rule for kind in ("allow", "deny", "ask") for rule in _rules([file], kind)]
        if not all(isinstance(rule, str) for rule in (*rules, *_hidden([file]))):
            raise TypeError("a rule is not text")
        return file
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise RefusedError(f"cannot read the permissions in {path} ({error}); fix it") from None
