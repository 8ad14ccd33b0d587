"""Keeps a Claude Code child within its parent's permissions."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from bus.errors import RefusedError
from bus.hosts import managed
from bus.hosts.claude import sandbox
from bus.system import git

if TYPE_CHECKING:  # Slow to import, and most commands do without.
    from bus.config_files.json_toml import Layers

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

# What a resumed session keeps of its old command line besides those, in the same form.
_NEUTRAL = {"--model": 1, "--effort": 1, "--append-system-prompt": 1}
_GRANTING = dict.fromkeys(("--allowedTools", "--allowed-tools", "--add-dir", "--mcp-config"), _MANY)

# Given twice, these replace or widen each other, so an old value and a caller's cannot be joined.
_NOT_ADDITIVE = ("--tools", "--agent", "--setting-sources", "--managed-settings")
_SANDBOX_GRANTS = ("allowUnsandboxedCommands", "autoAllowBashIfSandboxed")

_MANAGED = ("etc/claude-code", "Library/Application Support/ClaudeCode")
_HIDING = ("denyRead", "denyWrite")
_LISTS = {"permissions": ("allow", "deny", "ask"), "sandbox.filesystem": _HIDING}
_RELATIVE = r"^(Read|Edit|Write)\((?!//|~)(?:\.?/)?"


def _of_parent(fact: Literal["cmdline", "cwd"]) -> Any:
    """Returns the command line or the folder of the session around this command."""
    import psutil  # Slow to import, and most commands do without.

    from bus.system.psutil_errors import UNREADABLE

    try:
        return getattr(psutil.Process(int(os.environ["CLAUDE_PID"])), fact)()
    except (KeyError, ValueError, *UNREADABLE):
        raise RefusedError(
            "this session's permissions cannot be seen from here; run it outside the sandbox"
        ) from None


def proven(mode: str) -> str:
    """Returns the mode. The record may be forged, so the widest must be on the command line."""
    if mode != "bypassPermissions":
        return mode
    started_with = " ".join(_of_parent("cmdline"))
    return mode if mode in started_with or "skip-permissions" in started_with else "acceptEdits"


def within(parent_mode: str | None, extra: list[str]) -> list[str]:
    """Returns the child's options, and refuses any that allow more than the parent's mode.

    With no parent mode, a person is delegating and may choose freely.
    """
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
    """Returns the options that carry the parent's limits to a child that works in `folder`."""
    options, settings = _started_with()
    if os.path.realpath(folder) != os.path.realpath(project):
        _carry_over(settings, _shared_settings(config), project, folder)
    return [*options, "--settings=" + json.dumps(settings)] if settings else options


def kept(command: list[str], folder: str, limits: list[str], *, with_grants: bool) -> list[str]:
    """Returns the options of a session's old command line that hold when it is resumed.

    Those that confine it join the caller's `limits`. Those that allow more stay only `with_grants`.
    """
    old = list(_confining(command, _INHERITED | _NEUTRAL | (_GRANTING if with_grants else {})))
    callers = list(_confining(["", *limits]))
    for flag in () if with_grants else _NOT_ADDITIVE:
        its, yours = ({value for f, value in each if f == flag} for each in (old, callers))
        only_narrows = flag in ("--tools", "--agent") and not yours
        if its and its != yours and not only_narrows:
            raise RefusedError(f"it had another {flag} than you; ask your user to resume it")
    settings = _settings_among(old, folder)
    if not with_grants:
        yours_given = _settings_among(callers, folder)
        for grant in ("allow", "additionalDirectories"):
            yours_given.get("permissions", {}).pop(grant, None)
        settings = _merged(_only_limits(settings), yours_given)
    pairs = dict.fromkeys(pair for pair in callers + old if pair[0] != "--settings")
    options = [flag if value is None else f"{flag}={value}" for flag, value in pairs]
    return [*options, "--settings=" + json.dumps(settings)] if settings else options


def sandbox_options(config: str, folder: str) -> list[str]:
    others = [*_project_settings(folder), *_shared_settings(config)]
    return sandbox.options([*policy(config).values()], others)


def joined(granted: list[str], others: list[str]) -> list[str]:
    """Returns the options with their --settings made into one, since only the last would count."""
    rest, settings, words = [], dict[str, Any](), iter([*granted, *others])
    for word in words:
        flag, equals, value = word.partition("=")
        if flag == "--settings":
            given = _settings_among([(flag, value if equals else next(words, ""))], ".")
            settings = _merged(given, settings)
        else:
            rest.append(word)
    allowed = settings.get("permissions", {}).get("allow", [])
    if sandbox.ANY_COMMAND in allowed and not sandbox.confines_all(settings):
        allowed.remove(sandbox.ANY_COMMAND)
    return [*rest, "--settings=" + json.dumps(settings)] if settings else rest


def _settings_among(options: list[tuple[str, str | None]], folder: str) -> dict[str, Any]:
    """Returns what the last --settings holds. A file that has gone may have held limits."""
    value = dict(options).get("--settings") or "{}"
    if value.lstrip().startswith("{"):
        return _read(value)
    if not (path := Path(folder, value)).exists():
        raise RefusedError(f"it was started with the settings in {path}; put that file back")
    return _read(path)


def _only_limits(settings: dict[str, Any]) -> dict[str, Any]:
    rules = {kind: found for kind in ("deny", "ask") if (found := _rules([settings], kind))}
    limits: dict[str, Any] = {"permissions": rules} if rules else {}
    if (own := settings.get("sandbox", {})).get("enabled"):
        hidden = {kind: own.get("filesystem", {}).get(kind, []) for kind in _HIDING}
        switched_off = {name: False for name in _SANDBOX_GRANTS if own.get(name) is False}
        limits["sandbox"] = {"enabled": True, "filesystem": hidden, **switched_off}
    return limits


def denials(config: str, project: str) -> list[str]:
    """Returns what the parent may not do unasked, by its settings or its command line."""
    options, given = _started_with()
    files = [given, *_project_settings(project), *_shared_settings(config)]
    flags = (word.partition("=") for word in options)
    files += [_given(value) for flag, _, value in flags if flag == "--managed-settings"]
    narrowing = [
        word for word in options if word.startswith(("--agent", "--disallowed", "--tools"))
    ]
    return [*_rules(files, "deny"), *_rules(files, "ask"), *_hidden(files), *narrowing]


def is_sandboxed(config: str, project: str) -> bool:
    files = [_started_with()[1], *_project_settings(project), *_shared_settings(config)]
    return any(file.get("sandbox", {}).get("enabled") for file in files)


def mode_of(config: str, options: list[str], folder: str) -> str:
    """Returns the permission mode that a session with these options starts in."""
    words = [part for option in options for part in option.split("=", 1)]
    if "--dangerously-skip-permissions" in words:
        return "bypassPermissions"
    given = [value for flag, value in pairwise(words) if flag == "--permission-mode"]
    files = [*policy(config).values(), *_project_settings(folder), *_shared_settings(config)]
    chosen = (file.get("permissions", {}).get("defaultMode") for file in files)
    return str(next(filter(None, [*reversed(given), *chosen]), "the host's default"))


def _started_with() -> tuple[list[str], dict[str, Any]]:
    """Returns the parent's restricting options, and the content of its --settings."""
    options: list[str] = []
    settings: dict[str, Any] = {}
    for flag, value in _confining(_of_parent("cmdline")):
        if flag != "--settings":
            options.append(flag if value is None else f"{flag}={value}")
        elif value:
            settings = _given(value)
    return options, settings


def _given(value: str) -> dict[str, Any]:
    """Returns the settings in an option's value, which is JSON or a file's name."""
    return _read(value if value.lstrip().startswith("{") else Path(_of_parent("cwd"), value))


def _confining(
    command: list[str], known: dict[str, int] = _INHERITED
) -> Iterator[tuple[str, str | None]]:
    flag, room = "", 0
    for word in command[1 : command.index("--") if "--" in command else None]:
        if word.startswith("-"):
            flag, equals, value = word.partition("=")
            room = 0 if equals else known.get(flag, 0)
            if flag in known and not room:
                yield flag, value if equals else None
        elif room:
            room -= 1
            yield flag, word


def _carry_over(
    settings: dict[str, Any], shared: list[dict[str, Any]], project: str, folder: str
) -> None:
    """Adds the limits of the parent's project to `settings`, for a child in another folder.

    Refuses if that folder's own settings allow more.
    """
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
        if its := file.get("sandbox"):
            settings["sandbox"] = _merged(settings.get("sandbox", {}), its)
    for kind in _HIDING:
        paths = settings.get("sandbox", {}).get("filesystem", {}).get(kind, [])
        paths += [str(Path(project, path)) for path in paths if not path.startswith(("/", "~"))]


def _merged(first: Any, second: Any) -> Any:
    """Joins two settings as the host does: lists add up, and otherwise the first prevails."""
    if isinstance(first, dict) and isinstance(second, dict):
        return second | {key: _merged(value, second.get(key)) for key, value in first.items()}
    return first + second if isinstance(first, list) and isinstance(second, list) else first


def project_files(folder: str) -> list[Path]:
    """Returns the settings files of a session in that folder, highest precedence first."""
    here = Path(folder).resolve()
    local = [step / ".claude/settings.local.json" for step in (_local_root(here), here)]
    return [*dict.fromkeys(local), here / ".claude/settings.json"]


def _local_root(folder: Path) -> Path:
    """Returns the main checkout's root, whose local settings cover subfolders and worktrees."""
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
    """Returns the administrator's settings: from a server, device management and files."""
    files: list[Path] = []
    for top in (managed.ROOT / name for name in _MANAGED):
        files += sorted(top.glob("managed-settings.d/[!.]*.json"), reverse=True)
        files.append(top / "managed-settings.json")
    remote = Path(config, "remote-settings.json")
    pushed = managed.preferences("com.anthropic.claudecode")
    return {path: _read(path, pushed.get(path)) for path in (remote, *pushed, *files)}


def _shared_settings(config: str) -> list[dict[str, Any]]:
    """Returns the user's and the administrator's settings, which hold in every folder."""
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


def _read(source: Path | str, parsed: dict[str, Any] | None = None) -> dict[str, Any]:
    """Returns the settings in a file or in JSON text, and refuses those of the wrong shape.

    A file that is not JSON comes already `parsed`.
    """
    try:
        if parsed is None:
            content = source.read_bytes() if isinstance(source, Path) else source
            parsed = json.loads(content.strip() or "{}")
        return _check_shape(parsed)
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, RecursionError) as error:
        where = source if isinstance(source, Path) else "this session's command line"
        raise RefusedError(
            f"cannot read the permissions in {where} ({error})", fix="fix it"
        ) from None


def _check_shape(settings: object) -> dict[str, Any]:
    if not isinstance(settings, dict):
        raise ValueError("it is not an object")
    for dotted, kinds in _LISTS.items():
        section = settings
        for key in dotted.split("."):
            if not isinstance(section := section.get(key, {}), dict):
                raise ValueError(f"{key} is not an object")
        for kind in kinds:
            listed = section.get(kind, [])
            if not isinstance(listed, list) or not all(isinstance(each, str) for each in listed):
                raise ValueError(f"{dotted}.{kind} is not a list of strings")
    return settings
