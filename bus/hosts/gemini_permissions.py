"""Gemini CLI's settings and policies, as far as they bear on a child."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

from bus import hosts
from bus.errors import RefusedError
from bus.hosts.base import Host

_SYSTEM = ("/etc/gemini-cli", "/Library/Application Support/GeminiCli")
_STRING_OR_COMMENT = r'(?s)("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/'


def settings(path: Path) -> dict[str, Any]:
    """Gemini allows comments in them. If they are broken, it will say so itself."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        return dict(json.loads(re.sub(_STRING_OR_COMMENT, r"\1", text)))
    except (OSError, ValueError, TypeError, RecursionError):
        return {}


def denials(config: str, folder: str) -> list[str]:
    found = []
    for top in map(Path, (*_SYSTEM, config, f"{folder}/.gemini")):
        try:
            found += _denials_under(top, folder)
        except (AttributeError, TypeError, ValueError, RuntimeError) as error:
            raise RefusedError(
                f"cannot read the permissions in {top} ({error}); fix them"
            ) from None
    return found


def _denials_under(top: Path, folder: str) -> list[str]:
    found = []
    chosen = settings(top / "settings.json")
    for key in ("exclude", "core", "confirmationRequired"):
        if tools := chosen.get("tools", {}).get(key):
            found.append(f"tools.{key} = {tools}")
    named = [*chosen.get("policyPaths", ()), *chosen.get("adminPolicyPaths", ())]
    places = [top / "policies", *(Path(folder, Path(name).expanduser()) for name in named)]
    for extension in sorted(top.glob("extensions/*/")):
        places.append(extension / "policies")
        if tools := settings(extension / "gemini-extension.json").get("excludeTools"):
            found.append(f"excludeTools = {tools}, of the extension {extension.name}")
    for place in places:
        for file in sorted(place.glob("*.toml")) if place.is_dir() else [place]:
            found += _denials_in(file)
    return found


def _denials_in(policy: Path) -> list[str]:
    try:
        rules = tomllib.loads(policy.read_text(encoding="utf-8-sig")).get("rule", ())
    except (OSError, ValueError):  # Gemini skips it too.
        return []
    return [json.dumps(rule, default=str) for rule in rules if rule.get("decision") != "allow"]


def policy_options(gemini: Host) -> list[str]:
    """Those that the session around this command was started with."""
    for pid, command in hosts.commands_above():
        if gemini.is_own_process(pid, command):
            return [word for word in command if word.startswith(("--policy", "--admin-policy"))]
    return []
