"""Reads the rules and sandbox settings of Codex that limit a child."""

import base64
import json
import os
import re
import tomllib
from pathlib import Path
from typing import Any

from bus.config_files.json_toml import Layers
from bus.errors import RefusedError
from bus.hosts import managed
from bus.hosts.calls import words_in
from bus.store.database import locate
from bus.system import git

_SYSTEM = "etc/codex"
_RULE_START = re.compile(r"(?=\b\w+_rule\()")
_DENIAL = re.compile(r"""["'](forbidden|prompt)["']""")
_PATTERN = re.compile(r"\bpattern\s*=\s*\[[^][]*\]")  # Its words are a command's, not a decision.
_as_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str).encode


def requirements() -> Layers:
    """Returns the settings that the administrator enforces."""
    return _managed("requirements_toml_base64", "requirements.toml")


def settings(config: str, folder: str | None) -> Layers:
    """Returns each config.toml that a session in that folder reads, the administrator's too."""
    files = [top / "config.toml" for top in _folders(config, folder)]
    own = {file: _read(file) for file in files}
    return _managed("config_toml_base64", "managed_config.toml") | own


def _managed(key: str, name: str) -> Layers:
    pushed = managed.preferences("com.openai.codex")
    found = {path: _read(path, each[key]) for path, each in pushed.items() if key in each}
    file = managed.ROOT / _SYSTEM / name
    return found | {file: _read(file)}


def _read(path: Path, encoded: str | None = None) -> dict[str, Any]:
    try:
        content = path.read_bytes() if encoded is None else base64.b64decode(encoded)
        return tomllib.loads(content.decode("utf-8-sig"))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, TypeError) as error:
        raise managed.unreadable("settings", path, error) from None


def _folders(config: str, folder: str | None) -> list[Path]:
    """Returns where Codex looks for settings and rules: no higher than the project's root."""
    shared = [Path(config), managed.ROOT / _SYSTEM]
    if folder is None:
        return shared
    chosen = [each.get("project_root_markers") for each in settings(config, None).values()]
    markers = next((each for each in chosen if isinstance(each, list)), [".git"])
    steps = [here := Path(folder).resolve(), *here.parents]
    root = next((step for step in steps if any((step / f"{m}").exists() for m in markers)), here)
    return [*(step / ".codex" for step in steps[: steps.index(root) + 1]), *shared]


def is_trusted(config: str, folder: str) -> bool:
    """By the user's word on the folder, or else on its checkout, or else on the main checkout."""
    here = Path(folder).resolve()
    top = git.ask(folder, "rev-parse", "--show-toplevel")
    shared = git.ask(folder, "rev-parse", "--path-format=absolute", "--git-common-dir")
    places = [here, *([Path(top), Path(shared).parent] if top and shared else [])]
    levels = {
        Path(path).resolve(): entry.get("trust_level")
        for layer in reversed(settings(config, None).values())
        if isinstance(projects := layer.get("projects"), dict)
        for path, entry in projects.items()
        if isinstance(entry, dict)
    }
    return next(filter(None, map(levels.get, places)), None) == "trusted"


def denials(config: str, folder: str) -> list[str]:
    found: list[str] = []
    for path, required in requirements().items():
        try:
            found += map(_as_json, required.get("rules", {}).get("prefix_rules", ()))
            hidden = required.get("permissions", {}).get("filesystem", {}).get("deny_read", ())
            found += [f"deny_read {each}" for each in hidden]
        except (AttributeError, TypeError) as error:
            raise managed.unreadable("rules", path, error) from None
    for file in (file for top in _folders(config, folder) for file in top.glob("rules/*.rules")):
        code = re.sub(r"(?m)^\s*#.*", "", file.read_text(encoding="utf-8-sig", errors="replace"))
        rules = map(str.strip, _RULE_START.split(code))
        found += [rule for rule in rules if _DENIAL.search(_PATTERN.sub("", rule))]
    return found


def limits(config: str, parent_mode: str) -> list[str]:
    if file := _hiding_profile(settings(config, None)):
        raise RefusedError(
            f"the permission profile in {file} hides files that a "
            "Codex child's sandbox would show; ask your user to run the command"
        )
    asks = "never" if parent_mode in ("plan", "dontAsk") else "on-request"
    state = os.path.dirname(locate())
    if parent_mode in ("acceptEdits", "auto"):
        sandbox = ["--sandbox", "workspace-write", "--add-dir", state]
    else:  # Like --sandbox read-only, under which the child could not report.
        access = f'{{":root" = "read", {_as_json(state)} = "write"}}'
        sandbox = ["--config", 'default_permissions="bus-child"']
        sandbox += ["--config", f"permissions.bus-child.filesystem={access}"]
    return [*sandbox, "--ask-for-approval", asks]


def _hiding_profile(layers: Layers) -> Path | None:
    """Returns the file in which the chosen profile, or one that it extends, denies a path."""
    names = [each.get("default_permissions") for each in layers.values()]
    names = [name for name in names if name][:1]
    try:
        for name in names:  # The list grows by each profile that is extended.
            for path, each in layers.items():
                profile = each.get("permissions", {}).get(name, {})
                if {"deny", "none"} & set(words_in(profile.get("filesystem")).split("\n")):
                    return path
                names += {profile.get("extends")} - {None, *names}
    except (TypeError, AttributeError):
        pass  # Codex will refuse to start.
    return None
