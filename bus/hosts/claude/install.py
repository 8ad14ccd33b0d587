"""Installs into Claude Code: a plugin in `skills/`, which loads by itself, and two settings."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bus.config_files import entries, findings
from bus.config_files.findings import Finding
from bus.config_files.json_toml import Layers, prevailing
from bus.config_files.plan import Plan
from bus.errors import BusError
from bus.hosts import shipped
from bus.hosts.claude import HOST, config_folder, rules
from bus.hosts.installer import Installer

_PREDECESSOR = "tmux-message-bus"
_SOURCE = {"source": "skills-dir"}  # How a policy's lists name the plugins in skills/.


class Claude(Installer):
    host = HOST
    package = "@anthropic-ai/claude-code"
    oldest = "2.1.286"
    kind = "plugin"
    contents = "its hooks, mod, monitor and /bus skill"
    advice = "Start Claude Code as usual. Type /bus in a session to let mail wake it."
    gate = "hooks/gate.sh"

    def __init__(self) -> None:
        super().__init__(config_folder(), "skills")
        self._settings = self.config / "settings.json"

    def files(self) -> dict[str, str]:
        return {
            **shipped.folder("plugin"),
            self.gate: shipped.gate(self.host),
            "hooks/hooks.json": shipped.filled("hooks/claude.json"),
        }

    def _permissions(self) -> entries.Entries:
        return {
            "permissions.allow": [f"Bash(bus {command} *)" for command in shipped.MAIL_COMMANDS],
            "sandbox.filesystem.allowWrite": [shipped.state_folder()],
        }

    def configure(self, plan: Plan) -> None:
        what = f"allow the mail commands, and let the sandbox write {shipped.state_folder()}"
        entries.add(plan, self._settings, self._permissions(), what)

    def traces(self, plan: Plan) -> dict[Path, entries.Entries]:
        return {self._settings: self._permissions()}

    def unconfigure(self, plan: Plan) -> None:
        entries.withdraw(plan, self._settings, "remove what install added")

    def prompt_hook(self) -> list[str]:
        table = Plan().load(self.folder / "hooks" / "hooks.json")
        hook = table["hooks"][self.prompt_event][0]["hooks"][0]
        words = [hook["command"], *hook["args"]]
        return [word.replace("${CLAUDE_PLUGIN_ROOT}", str(self.folder)) for word in words]

    def conflicts(self, plan: Plan) -> Iterator[Finding]:
        try:
            for path, words, remedy in _blocks(rules.policy(str(self.config))):
                yield findings.fail(f"{path} {words}", f"ask your administrator to {remedy}")
        except BusError as error:
            yield findings.of_error(error)
        of_project = rules.project_files(self.project) if self.project else []
        for path in dict.fromkeys([self._settings, *of_project]):
            try:
                chosen = plan.load(path)
            except BusError:
                yield findings.warn(f"{path} is not valid JSON", "correct it")
                continue
            if chosen.get("disableAllHooks"):
                yield findings.fail(f"{path} turns all hooks off", "remove disableAllHooks")
            plugins = chosen.get("enabledPlugins")
            for plugin, is_enabled in plugins.items() if isinstance(plugins, dict) else ():
                if is_enabled and plugin.partition("@")[0] == _PREDECESSOR:
                    words = f"{_PREDECESSOR} is still enabled, and its hooks would call this `bus`"
                    yield findings.fail(words, f"run `claude plugin disable {plugin}`")
                if not is_enabled and plugin == "bus@skills-dir":
                    words = f"{path} disables the plugin"
                    yield findings.fail(words, f"run `claude plugin enable {plugin}`")


def _blocks(policy: Layers) -> Iterator[tuple[Path | None, str, str]]:
    """Yields the file, effect and fix of each managed setting that stops the plugin or hooks."""
    for key in ("disableAllHooks", "allowManagedHooksOnly", "strictPluginOnlyCustomization"):
        path, is_set = prevailing(policy, key)
        if is_set:
            yield path, "turns the plugin's hooks off", f"remove {key}"
    source = json.dumps(_SOURCE)
    allowed = _lists(policy, "strictKnownMarketplaces", "allowedMarketplaces")
    if allowed and not any(_SOURCE in sources for _, _, sources in allowed):
        path, key, _ = allowed[0]
        yield path, "stops the plugins in skills/", f"add {source} to {key}"
    for path, key, sources in _lists(policy, "blockedMarketplaces"):
        if _SOURCE in sources:
            yield path, "stops the plugins in skills/", f"remove {source} from {key}"
    for path, chosen in policy.items():
        plugins = chosen.get("enabledPlugins")
        for plugin in plugins if isinstance(plugins, dict) else ():
            if plugin.partition("@")[0] == "bus":  # On or off, the name is then the policy's.
                yield path, "stops the plugin", f"remove {plugin} from enabledPlugins"


def _lists(policy: Layers, *keys: str) -> list[tuple[Path, str, list[Any]]]:
    """Returns the lists under these keys in every file, since the host joins them."""
    found = ((path, key, chosen.get(key)) for path, chosen in policy.items() for key in keys)
    return [(path, key, value) for path, key, value in found if isinstance(value, list)]


INSTALLER = Claude
