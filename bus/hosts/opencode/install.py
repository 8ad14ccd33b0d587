"""Installs into OpenCode: a folder in `plugins/`, a file that loads it, and a line in tui.json."""

from pathlib import Path

from bus.config_files import entries
from bus.config_files.plan import Plan
from bus.errors import RefusedError
from bus.hosts.opencode import HOST, config_folder
from bus.hosts.relay_installer import RelayInstaller

_LOADER = """// Written by `bus install`, and removed by `bus uninstall`.
export { Bus } from './bus/server.js'
"""
_SCREEN = {"plugin": ["./plugins/bus/screen.js"]}


class OpenCode(RelayInstaller):
    host = HOST
    package = "opencode-ai"
    oldest = "1.19.5"
    kind = "plugin"
    advice = "Start OpenCode as usual. Type /bus in a session to let mail wake it."
    scripts = {"server.js": "opencode.js", "screen.js": "opencode-screen.js"}  # noqa: RUF012

    def __init__(self) -> None:
        super().__init__(config_folder(), "plugins")
        self._loader = self.folder.with_suffix(".js")  # It loads only the files in `plugins/`.
        self._screen_settings = self.config / "tui.json"

    def _is_our_loader(self, plan: Plan) -> bool:
        return (plan.read(self._loader) or _LOADER).startswith(_LOADER.partition("\n")[0])

    def configure(self, plan: Plan) -> None:
        if not self._is_our_loader(plan):
            raise RefusedError(f"{self._loader} is your own", fix="rename it, and install again")
        plan.write(self._loader, _LOADER, "load the plugin")
        entries.add(plan, self._screen_settings, _SCREEN, "tell the plugin what is on screen")

    def traces(self, plan: Plan) -> dict[Path, entries.Entries]:
        return {self._screen_settings: _SCREEN}

    def unconfigure(self, plan: Plan) -> None:
        entries.withdraw(plan, self._screen_settings, "remove what install added")
        if self._is_our_loader(plan):
            plan.write(self._loader, None, "remove the file that loads the plugin")


INSTALLER = OpenCode
