"""Keeps a Claude Code child within its parent's permissions."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from bus.config_files.json_toml import Layers
from bus.errors import RefusedError
from bus.hosts import managed
from bus.system import git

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
    "--managed-settings": 1,
    "--setting-sources": 1,
    "--settings": 1,
    "--strict-mcp-config": 0,
    "--tools": _MANY,
}

_MANAGED = ("etc/claude-code", "Library/Application Support/ClaudeCode")
_HIDING = ("denyRead", "denyWrite")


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
    flags = (word.partition("=") for word in options)
    files += [_given(value) for flag, _, value in flags if flag == "--managed-settings"]
    narrowing = [
        word for word in options if word.startswith(("--agent", "--disallowed", "--tools"))
    ]
    return [*_rules(files, "deny"), *_rules(files, "ask"), *_hidden(files), *narrowing]


def _started_with() -> tuple[list[str], dict[str, Any]]:
    """The parent's confining options, and what its --settings hold."""
    options: list[str] = []
    settings: dict[str, Any] = {}
    for flag, value in _confining(_parent().cmdline()):
        if flag != "--settings":
            options.append(flag if value is None else f"{flag}={value}")
        elif value:
            settings = _given(value)
    return options, settings


def _given(value: str) -> dict[str, Any]:
    """The settings in an option's value, which is JSON or a file's name."""
    is_inline = value.lstrip().startswith("{")
    return dict(json.loads(value)) if is_inline else _read(Path(_parent().cwd(), value))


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
    """A session reads only its project's settings: the parent's would be lost, others gained."""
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
            settings["sandbox"] = _merged(settings.get("sandbox", {}), sandbox)
    for kind in _HIDING:
        paths = settings.get("sandbox", {}).get("filesystem", {}).get(kind, [])
        paths += [str(Path(project, path)) for path in paths if not path.startswith(("/", "~"))]


def _merged(first: Any, second: Any) -> Any:
    """Joins two settings as the host does: lists add up, and otherwise the first prevails."""
    if isinstance(first, dict) and isinstance(second, dict):
        return second | {key: _merged(value, second.get(key)) for key, value in first.items()}
    return first + second if isinstance(first, list) and isinstance(second, list) else first


_RELATIVE = r"^(Read|Edit|Write)\((?!//|~)(?:\.?/)?"


def project_files(folder: str) -> list[Path]:
    """The settings files of a session in that folder. The one that prevails comes first."""
    here = Path(folder).resolve()
    local = [step / ".claude/settings.local.json" for step in (_local_root(here), here)]
    return [*dict.fromkeys(local), here / ".claude/settings.json"]


def _local_root(folder: Path) -> Path:
    """The root of the main checkout, whose local settings hold in subfolders and worktrees too."""
    root = next((step for step in (folder, *folder.parents) if (step / ".git").exists()), folder)
    if (root / ".git").is_file():  # A linked worktree, or a submodule, which is its own root.
        own, common = (
            (root / (git.ask(str(root), "rev-parse", option) or "")).resolve()
            for option in ("--git-dir", "--git-common-dir")
        )
        if own != common:
            root = common.parent if common.name == ".git" else common
    # The host passes over a root that is the home folder, or is somebody else's.
    parts = [part for part in (root, root / ".git", root / ".claude") if part.exists()]
    is_own = all(part.stat().st_uid == os.geteuid() for part in parts)
    return root if is_own and root != Path.home().resolve() else folder


def _project_settings(folder: str) -> list[dict[str, Any]]:
    return [*map(_read, project_files(folder))]


def policy(config: str) -> Layers:
    """The administrator's settings: from a server, from device management, and from files."""
    files: list[Path] = []
    for top in (managed.ROOT / name for name in _MANAGED):
        files += sorted(top.glob("managed-settings.d/[!.]*.json"), reverse=True)
        files.append(top / "managed-settings.json")
    remote = Path(config, "remote-settings.json")
    pushed = managed.preferences("com.anthropic.claudecode")
    return {path: _read(path, pushed.get(path)) for path in (remote, *pushed, *files)}


def _shared_settings(config: str) -> list[dict[str, Any]]:
    """The user's and the administrator's, which hold in every folder."""
    return [_read(Path(config, "settings.json")), *policy(config).values()]


def _rules(files: list[dict[str, Any]], kind: str) -> list[str]:
    return [rule for file in files for rule in file.get("permissions", {}).get(kind, [])]


def _hidden(files: list[dict[str, Any]]) -> list[str]:
    return [
        f"{kind} {path}"
        for file in files
        for kind in _HIDING
        for path in file.get("sandbox", {}).get("filesystem", {}).get(kind, ())
    ]


def _read(path: Path, parsed: dict[str, Any] | None = None) -> dict[str, Any]:
    """Refuses rules of the wrong shape. A file that is not JSON comes already `parsed`."""
    try:
        file = dict(json.loads(path.read_bytes().strip() or "{}")) if parsed is None else parsed
        rules = [rule for kind in ("allow", "deny", "ask") for rule in _rules([file], kind)]
        for kind in _HIDING:
            rules = rules + file.get("sandbox", {}).get("filesystem", {}).get(kind, [])
        if not all(isinstance(rule, str) for rule in rules):
            raise TypeError("a rule is not text")
        return file
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise RefusedError(f"cannot read the permissions in {path} ({error}); fix it") from None
