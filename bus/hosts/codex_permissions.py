"""Codex's rules and sandbox, as far as they bear on a child."""

import os
import re
import tomllib
from pathlib import Path

from bus.errors import RefusedError
from bus.hosts.base import words_in
from bus.store import jsontext
from bus.store.database import locate

_SYSTEM = Path("/etc/codex")
_RULE_START = re.compile(r"(?=\b\w+_rule\()")
_DENIAL = re.compile(r"""["'](forbidden|prompt)["']""")
_PATTERN = re.compile(r"\bpattern\s*=\s*\[[^][]*\]")  # Its words are a command's, not a decision.


def denials(config: str, folder: str) -> list[str]:
    projects = (step / ".codex" for step in (Path(folder), *Path(folder).parents))
    files = [
        file for top in (_SYSTEM, Path(config), *projects) for file in top.glob("rules/*.rules")
    ]
    found: list[str] = []
    for file in (*files, *_SYSTEM.glob("requirements.toml")):
        code = re.sub(r"(?m)^\s*#.*", "", file.read_text(encoding="utf-8-sig", errors="replace"))
        rules = map(str.strip, _RULE_START.split(code))
        found += [rule for rule in rules if _DENIAL.search(_PATTERN.sub("", rule))]
    return found


def limits(config: str, parent_mode: str) -> list[str]:
    if _profile_hides_files(config):
        raise RefusedError(
            f"the permission profile in {config}/config.toml hides files that a "
            "Codex child's sandbox would show; ask your user to run the command"
        )
    asks = "never" if parent_mode in ("plan", "dontAsk") else "on-request"
    state = os.path.dirname(locate())
    if parent_mode in ("acceptEdits", "auto"):
        sandbox = ["--sandbox", "workspace-write", "--add-dir", state]
    else:  # Like --sandbox read-only, under which the child could not report.
        access = f'{{":root" = "read", {jsontext.dumps(state)} = "write"}}'
        sandbox = ["--config", 'default_permissions="bus-child"']
        sandbox += ["--config", f"permissions.bus-child.filesystem={access}"]
    return [*sandbox, "--ask-for-approval", asks]


def _profile_hides_files(config: str) -> bool:
    """Whether the user's own profile, or one that it extends, denies a path."""
    try:
        chosen = tomllib.loads(Path(config, "config.toml").read_text(encoding="utf-8-sig"))
        name, profiles = chosen.get("default_permissions"), chosen.get("permissions", {})
        while profile := profiles.pop(name, None):
            if {"deny", "none"} & set(words_in(profile.get("filesystem")).split("\n")):
                return True
            name = profile.get("extends")
    except (OSError, ValueError, TypeError, AttributeError):
        pass  # There is none, or Codex will refuse to start.
    return False
