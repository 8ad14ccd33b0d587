"""Claude Code: a plugin in its `skills/` folder, which loads with no command, and two settings."""

from __future__ import annotations

import shutil
from pathlib import Path

from bus.errors import RefusedError
from bus.hosts.claude import config_folder
from bus.install import findings, json_settings, shipped
from bus.install.findings import Finding
from bus.install.plan import Plan

_PREDECESSOR = "tmux-message-bus"


def _plugin() -> Path:
    return Path(config_folder(), "skills", "bus")


def _settings() -> Path:
    return Path(config_folder(), "settings.json")


def _is_ours() -> bool:
    return (_plugin() / "hooks" / "gate.sh").exists()


def _files() -> dict[str, str]:
    return {
        "hooks/gate.sh": shipped.filled("hooks/gate.sh"),
        **shipped.folder("plugin"),
        "hooks/hooks.json": shipped.filled("hooks/claude.json"),
    }


def _entries() -> json_settings.Entries:
    return {
        "permissions.allow": [f"Bash(bus {command} *)" for command in shipped.MAIL_COMMANDS],
        "sandbox.filesystem.allowWrite": [shipped.state_folder()],
    }


def is_present() -> bool:
    return bool(shutil.which("claude")) or Path(config_folder()).is_dir()


def install(plan: Plan) -> None:
    if not _is_ours() and any(_plugin().glob("*")):
        raise RefusedError(f"{_plugin()} holds another skill; move it away, and install again")
    plan.write_folder(
        _plugin(), _files(), "the plugin, with its hooks, mod, monitor and /bus skill"
    )
    what = f"allow the mail commands, and let the sandbox write {shipped.state_folder()}"
    json_settings.set_entries(plan, "claude", _settings(), _entries(), what)
    plan.remarks += [f"Warning: {found.words}; {found.fix}." for found in _conflicts()]
    plan.remarks.append("Start Claude Code as usual. Type /bus in a session to let mail wake it.")


def uninstall(plan: Plan) -> None:
    if _is_ours():
        plan.remove(_plugin(), "remove the plugin")
    json_settings.set_entries(plan, "claude", _settings(), {}, "remove what install added")


def examine() -> list[Finding]:
    if not _is_ours():
        return [findings.fail("Claude Code does not have the plugin", "run `bus install`")]
    plan = Plan(dry_run=True)
    install(plan)
    found = [findings.warn(f"out of date: {what}", "run `bus install`") for what in plan.changes]
    return [
        *(found or [findings.ok(f"Claude Code has the plugin, in {_plugin()}")]),
        shipped.try_hook(_plugin() / "hooks" / "hooks.json", CLAUDE_PLUGIN_ROOT=str(_plugin())),
        *_conflicts(),
    ]


def _conflicts() -> list[Finding]:
    found = []
    project = Path(".claude").absolute()
    for path in dict.fromkeys([_settings(), *project.glob("settings*.json")]):
        chosen = json_settings.load(path)
        if chosen.get("disableAllHooks"):
            found.append(findings.fail(f"{path} turns all hooks off", "remove disableAllHooks"))
        plugins = chosen.get("enabledPlugins")
        for plugin, is_enabled in plugins.items() if isinstance(plugins, dict) else ():
            if is_enabled and plugin.partition("@")[0] == _PREDECESSOR:
                words = f"{_PREDECESSOR} is still enabled, and its hooks would call this `bus`"
                found.append(findings.fail(words, f"run `claude plugin disable {plugin}`"))
            if not is_enabled and plugin == "bus@skills-dir":
                words = f"{path} disables the plugin"
                found.append(findings.fail(words, f"run `claude plugin enable {plugin}`"))
    return found
