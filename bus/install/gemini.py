"""Gemini CLI: an extension and a policy file, both bus's own. Its settings are not touched."""

from __future__ import annotations

import json
import re
import shutil
from importlib.metadata import version
from pathlib import Path

import tomlkit

from bus.drain import frame
from bus.errors import RefusedError
from bus.hosts.gemini import COMMAND_LINE, HOST, config_folder
from bus.install import findings, json_settings, shipped
from bus.install.findings import Finding
from bus.install.plan import Plan, read_text

_NOTE = "In Gemini CLI a heredoc needs permission, so put several lines in quotes too."
_POLICY_HEAD = "# Written by `bus install`, and removed by `bus uninstall`.\n"
_STRING_OR_COMMENT = r'(?s)("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/'


def _extension() -> Path:
    return Path(config_folder(), "extensions", "bus")


def _policy() -> Path:
    """An extension's own policies may not allow anything."""
    return Path(config_folder(), "policies", "bus.toml")


def _is_ours() -> bool:
    return (_extension() / "gate.sh").exists()


def _is_our_policy() -> bool:
    return (read_text(_policy()) or _POLICY_HEAD).startswith(_POLICY_HEAD)


def _files() -> dict[str, str]:
    note = f"{_NOTE} {frame.how_to_run(HOST.launcher())}"
    description, body = shipped.instructions('"{{args}}"', note)
    manifest = {"name": "bus", "version": version("bus-for-agents"), "description": description}
    command = {"description": description, "prompt": COMMAND_LINE + body}
    return {
        "bus": shipped.filled("plugin/bin/bus"),
        "gate.sh": shipped.filled("hooks/gate.sh"),
        "gemini-extension.json": json.dumps(manifest, indent=2) + "\n",
        "hooks/hooks.json": shipped.hook_table("gemini", _extension() / "gate.sh"),
        "commands/bus.toml": tomlkit.dumps(command),
        "skills/bus/SKILL.md": shipped.skill("their last prompt", note),
    }


def _rules() -> str:
    programs = ("bus", HOST.launcher())
    prefixes = [f"{bus} {command}" for bus in programs for command in shipped.MAIL_COMMANDS]
    rule = {"toolName": "run_shell_command", "commandPrefix": prefixes, "decision": "allow"}
    # At the lowest priority, any rule of the user's own comes first.
    return _POLICY_HEAD + tomlkit.dumps({"rule": [rule | {"priority": 0}]})


def is_present() -> bool:
    # The folder alone is not enough, since Google's other tools make it too.
    return bool(shutil.which("gemini")) or Path(config_folder(), "settings.json").exists()


def install(plan: Plan) -> None:
    if not _is_ours() and any(_extension().glob("*")):
        raise RefusedError(f"{_extension()} is another extension; move it away, and install again")
    if not _is_our_policy():
        raise RefusedError(f"{_policy()} holds your own rules; rename it, and install again")
    plan.write_folder(_extension(), _files(), "the extension, with its hooks, skill and /bus")
    plan.write(_policy(), _rules(), "allow the mail commands")
    plan.remarks += [f"Warning: {found.words}; {found.fix}." for found in _conflicts()]
    plan.remarks.append(
        "Start Gemini CLI as usual. Mail wakes it in tmux, given --tmux-wake and /bus in a session."
    )


def uninstall(plan: Plan) -> None:
    if _is_ours():
        plan.remove(_extension(), "remove the extension")
    if _is_our_policy():
        plan.remove(_policy(), "remove the rule for the mail commands")


def examine() -> list[Finding]:
    if not _is_ours():
        return [findings.fail("Gemini CLI does not have the extension", "run `bus install`")]
    plan = Plan(dry_run=True)
    install(plan)
    command = json.loads(_files()["hooks/hooks.json"])["hooks"]["BeforeAgent"][0]["hooks"][0]
    return [
        *shipped.report(HOST.title, _extension(), plan),
        shipped.try_command(["/bin/sh", "-c", command["command"]], "BeforeAgent"),
        *_conflicts(),
    ]


def _conflicts() -> list[Finding]:
    found, path = [], Path(config_folder(), "settings.json")
    try:  # Gemini allows comments in it.
        chosen = json.loads(re.sub(_STRING_OR_COMMENT, r"\1", read_text(path) or "{}"))
    except (ValueError, RecursionError):  # Gemini itself will say what is wrong.
        return []
    is_off = json_settings.lookup(chosen, "hooksConfig.enabled") is False
    if is_off or "bus" in (json_settings.lookup(chosen, "hooksConfig.disabled") or ()):
        found.append(findings.fail(f"{path} turns the hooks off", "correct hooksConfig there"))
    is_sandboxed = json_settings.lookup(chosen, "security.toolSandboxing")
    allowed = json_settings.lookup(chosen, "tools.sandboxAllowedPaths") or ()
    if is_sandboxed and shipped.state_folder() not in allowed:
        fix = f"add {shipped.state_folder()} to tools.sandboxAllowedPaths in {path}"
        found.append(findings.warn("Gemini's sandbox keeps `bus` from its database", fix))
    return found
