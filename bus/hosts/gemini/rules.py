"""Reads the settings and policies of Gemini CLI that limit a child."""

import json
import os
import tomllib
from pathlib import Path
from typing import Any

from bus.config_files.json_toml import Layers, prevailing, with_comments
from bus.hosts import managed
from bus.hosts.base import Host
from bus.hosts.gemini import options as command_line
from bus.system import processes

_SYSTEM = ("etc/gemini-cli", "Library/Application Support/GeminiCli")


def layers(config: str, folder: str | None) -> Layers:
    """Returns each settings file that a session in that folder reads, the administrator's too."""
    system = _moved("SETTINGS") or [managed.ROOT / top / "settings.json" for top in _SYSTEM]
    defaults = _moved("DEFAULTS") or [file.parent / "system-defaults.json" for file in system]
    project = [Path(folder, ".gemini/settings.json")] if folder else []
    files = (*system, *project, Path(config, "settings.json"), *defaults)
    return {file: with_comments(file) for file in files}


def _moved(which: str) -> list[Path]:
    path = os.environ.get(f"GEMINI_CLI_SYSTEM_{which}_PATH")
    return [Path(path)] if path else []


def denials(config: str, folder: str) -> list[str]:
    found = []
    tops = [*(managed.ROOT / top for top in _SYSTEM), Path(config), Path(folder, ".gemini")]
    try:
        for place, chosen in layers(config, folder).items():  # noqa: B007
            found += _denials_by(chosen, folder)
        for place in tops:
            found += _denials_under(place)
    except (AttributeError, TypeError, ValueError, RuntimeError) as error:
        raise managed.unreadable("permissions", place, error) from None
    return found


def _denials_by(chosen: dict[str, Any], folder: str) -> list[str]:
    found = []
    for key in ("exclude", "core", "confirmationRequired"):
        if tools := chosen.get("tools", {}).get(key):
            found.append(f"tools.{key} = {tools}")
    named = [*chosen.get("policyPaths", ()), *chosen.get("adminPolicyPaths", ())]
    for name in named:
        found += _denials_in(Path(folder, Path(name).expanduser()))
    return found


def _denials_under(top: Path) -> list[str]:
    found = _denials_in(top / "policies")
    for extension in sorted(top.glob("extensions/*/")):
        found += _denials_in(extension / "policies")
        if tools := with_comments(extension / "gemini-extension.json").get("excludeTools"):
            found.append(f"excludeTools = {tools}, of the extension {extension.name}")
    return found


def _denials_in(policy: Path) -> list[str]:
    """Returns the rules that do not allow, from a policy file or a folder of them."""
    if policy.is_dir():
        return [rule for file in sorted(policy.glob("*.toml")) for rule in _denials_in(file)]
    try:
        rules = tomllib.loads(policy.read_text(encoding="utf-8-sig")).get("rule", ())
    except (OSError, ValueError):  # Gemini skips it too.
        return []
    return [json.dumps(rule, default=str) for rule in rules if rule.get("decision") != "allow"]


def is_sandboxed(config: str, folder: str) -> bool:
    """Whether Gemini confines each command, or runs whole in a sandbox."""
    chosen = layers(config, folder)
    is_set = any(prevailing(chosen, key)[1] for key in ("security.toolSandboxing", "tools.sandbox"))
    return is_set or bool(os.environ.get("SANDBOX"))


def mode_of(config: str, options: list[str], folder: str) -> str:
    """Returns the approval mode that a session with these options starts in."""
    _, chosen = prevailing(layers(config, folder), "general.defaultApprovalMode")
    return command_line.mode(options) or str(chosen or "default")


def policy_options(gemini: Host) -> list[str]:
    """Returns the policy options that the calling session was started with."""
    for pid, command in processes.commands_above():
        if gemini.is_own_process(pid, command):
            return [word for word in command if word.startswith(("--policy", "--admin-policy"))]
    return []
