"""Codex: entries in its hook table, the skill, and a writable root for its sandbox.

Nothing is pre-approved: it runs sandboxed commands unasked, and its rules lift the sandbox.
"""

from __future__ import annotations

import json
import re
import shutil
from pathlib import Path

from bus.drain import frame
from bus.errors import RefusedError
from bus.hosts.codex import HOST, config_folder
from bus.install import findings, json_settings, shipped, toml_settings
from bus.install.findings import Finding
from bus.install.plan import Plan

_NOTE = "In Codex, only your user can let mail other than answers wake you, by typing `$bus`."


def _skill() -> Path:
    return Path(config_folder(), "skills", "bus")


def _table() -> Path:
    return Path(config_folder(), "hooks.json")


def _settings() -> Path:
    return Path(config_folder(), "config.toml")


def _is_ours() -> bool:
    return (_skill() / "gate.sh").exists()


def _hooks() -> json_settings.Entries:
    table = json.loads(shipped.hook_table("codex", _skill() / "gate.sh"))
    return {f"hooks.{event}": groups for event, groups in table["hooks"].items()}


def is_present() -> bool:
    return bool(shutil.which("codex")) or Path(config_folder()).is_dir()


def install(plan: Plan) -> None:
    if not _is_ours() and any(_skill().glob("*")):
        raise RefusedError(f"{_skill()} holds another skill; move it away, and install again")
    note = f"{_NOTE} {frame.how_to_run(HOST.launcher())}"
    files = {
        "bus": shipped.filled("plugin/bin/bus"),
        "gate.sh": shipped.filled("hooks/gate.sh"),
        "SKILL.md": shipped.skill("what follows `$bus`", note),
    }
    plan.write_folder(_skill(), files, "the $bus skill, and the scripts that it and the hooks run")
    json_settings.set_entries(plan, "codex-hooks", _table(), _hooks(), "add the hooks")
    roots = {"sandbox_workspace_write.writable_roots": [shipped.state_folder()]}
    what = f"let the sandbox write {shipped.state_folder()}"
    toml_settings.set_entries(plan, "codex-sandbox", _settings(), roots, what)
    plan.remarks += [f"Warning: {found.words}; {found.fix}." for found in _conflicts()]
    plan.remarks.append(
        "Start Codex, and trust the hooks when it asks. Type $bus in a session to let mail wake it."
    )


def uninstall(plan: Plan) -> None:
    json_settings.set_entries(plan, "codex-hooks", _table(), {}, "remove the hooks")
    toml_settings.set_entries(plan, "codex-sandbox", _settings(), {}, "remove what install added")
    if _is_ours():
        plan.remove(_skill(), "remove the skill")


def examine() -> list[Finding]:
    if not _is_ours():
        return [findings.fail("Codex does not have the hooks", "run `bus install`")]
    plan = Plan(dry_run=True)
    install(plan)
    command = _hooks()["hooks.UserPromptSubmit"][0]["hooks"][0]["command"]
    return [
        *shipped.report(HOST.title, Path(config_folder()), plan),
        shipped.try_command(["/bin/sh", "-c", command], "UserPromptSubmit"),
        *_distrust(),
        *_conflicts(),
    ]


def _distrust() -> list[Finding]:
    """Codex runs a hook only once its user has reviewed it, and records that by its position."""
    table = json_settings.load(_table())
    reviewed = json_settings.lookup(toml_settings.load(_settings()), "hooks.state") or {}
    for dotted, (ours,) in _hooks().items():
        if ours in (groups := json_settings.lookup(table, dotted) or []):
            event = re.sub(r"\B(?=[A-Z])", "_", dotted.removeprefix("hooks.")).lower()
            state = reviewed.get(f"{_table()}:{event}:{groups.index(ours)}:0", {})
            if "trusted_hash" not in state or not state.get("enabled", True):
                words = "Codex has not been told to trust and run the hooks"
                return [findings.warn(words, "start Codex and accept them, or type /hooks there")]
    return []


def _conflicts() -> list[Finding]:
    found, chosen = [], toml_settings.load(_settings())
    if json_settings.lookup(chosen, "features.hooks") is False:
        found.append(findings.fail(f"{_settings()} turns all hooks off", "remove features.hooks"))
    state = shipped.state_folder()
    if chosen.get("sandbox_mode") == "read-only":
        words = "in Codex's read-only sandbox, each `bus` command needs your approval"
        found.append(findings.warn(words, "use the workspace-write sandbox to spare that"))
    elif (profile := chosen.get("default_permissions")) and state not in str(
        chosen.get("permissions")
    ):
        words = f"Codex's permission profile {profile} takes the place of its writable roots"
        found.append(findings.warn(words, f'add "{state}" = "write" to that profile'))
    return found
