"""Claude Code: a plugin in its `skills/` folder, which loads with no command, and two settings."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from bus.errors import BusError
from bus.hosts.claude import HOST, config_folder
from bus.install import entries, findings, shipped, state
from bus.install.base import Installer
from bus.install.findings import Finding
from bus.install.plan import Plan

_PREDECESSOR = "tmux-message-bus"


class Claude(Installer):
    host = HOST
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
            self.gate: shipped.filled("hooks/gate.sh"),
            "hooks/hooks.json": shipped.filled("hooks/claude.json"),
        }

    def _permissions(self) -> entries.Entries:
        return {
            "permissions.allow": [f"Bash(bus {command} *)" for command in shipped.MAIL_COMMANDS],
            "sandbox.filesystem.allowWrite": [state.folder()],
        }

    def configure(self, plan: Plan) -> None:
        what = f"allow the mail commands, and let the sandbox write {state.folder()}"
        entries.add(plan, self._settings, self._permissions(), what)

    def traces(self, plan: Plan) -> dict[Path, entries.Entries]:
        return {self._settings: self._permissions()}

    def unconfigure(self, plan: Plan) -> None:
        entries.withdraw(plan, self._settings, "remove what install added")

    def prompt_hook(self) -> tuple[str, list[str]]:
        event, table = "UserPromptSubmit", Plan().load(self.folder / "hooks" / "hooks.json")
        hook = table["hooks"][event][0]["hooks"][0]
        words = [hook["command"], *hook["args"]]
        return event, [word.replace("${CLAUDE_PLUGIN_ROOT}", str(self.folder)) for word in words]

    def conflicts(self, plan: Plan) -> Iterator[Finding]:
        project = Path(".claude").absolute()
        for path in dict.fromkeys([self._settings, *project.glob("settings*.json")]):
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


INSTALLER = Claude
