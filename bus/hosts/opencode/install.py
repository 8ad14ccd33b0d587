"""Installs into OpenCode: a folder in `plugins/`, its loader, and a line for its screen."""

import os
from collections.abc import Iterator
from pathlib import Path

from bus.config_files import entries, findings, json_toml
from bus.config_files.findings import Finding
from bus.config_files.plan import Plan
from bus.errors import BusError, RefusedError
from bus.hosts.opencode import HOST, config_folder
from bus.hosts.relay_installer import RelayInstaller

_LOADER = """// Written by `bus install`, and removed by `bus uninstall`.
export { Bus } from './bus/index.js'
"""
_SCREEN = "./plugins/bus/screen.js"
_PARTS = ("conversation", "dialogs", "folder", "screen", "settings", "steps", "turn", "view")


class OpenCode(RelayInstaller):
    host = HOST
    package = "opencode-ai"
    oldest = "1.19.5"
    kind = "plugin"
    advice = "Start OpenCode as usual. Type /bus in a session to let mail wake it."
    scripts = {f"{name}.js": f"opencode/{name}.js" for name in ("index", *_PARTS)}  # noqa: RUF012

    def __init__(self) -> None:
        super().__init__(config_folder(), "plugins")
        self._loader = self.folder.with_suffix(".js")  # It loads only the files in `plugins/`.
        self._screen_settings = [self.config / "tui.json", self.config / "tui.jsonc"]

    def _is_our_loader(self, plan: Plan) -> bool:
        return (plan.read(self._loader) or _LOADER).startswith(_LOADER.partition("\n")[0])

    def configure(self, plan: Plan) -> None:
        if not self._is_our_loader(plan):
            raise RefusedError(f"{self._loader} is your own", fix="rename it, and install again")
        plan.write(self._loader, _LOADER, "load the plugin")
        if path := self._place_for_the_screen(plan):
            entries.add(plan, path, {"plugin": [_SCREEN]}, "tell the plugin what is on screen")
        elif not any(map(_lists_the_screen, self._screen_settings)):
            words = f"{self._screen_settings[0]} is not plain JSON, so mail cannot wake OpenCode"
            plan.undone.append(findings.warn(words, f'add "{_SCREEN}" to its "plugin" list'))

    def _place_for_the_screen(self, plan: Plan) -> Path | None:
        """OpenCode joins the lists of both files, so one that has comments can be left alone.

        A new tui.json comes last: it would keep OpenCode from moving its older settings there.
        """
        listing = [path for path in self._screen_settings if _lists_the_screen(path)]
        existing = [path for path in self._screen_settings if path.exists()]
        paths = listing or [*existing, *reversed(self._screen_settings)]
        return next((path for path in paths if _is_plain(plan, path)), None)

    def traces(self, plan: Plan) -> dict[Path, entries.Entries]:
        return {path: {"plugin": [_SCREEN]} for path in self._screen_settings}

    def conflicts(self, plan: Plan) -> Iterator[Finding]:
        if os.environ.get("OPENCODE_PURE", "").lower() in ("1", "true"):
            yield findings.fail("OPENCODE_PURE keeps OpenCode from loading plugins", "unset it")

    def unconfigure(self, plan: Plan) -> None:
        for path in self._screen_settings:
            if _is_plain(plan, path):
                entries.withdraw(plan, path, "remove what install added")
            elif _lists_the_screen(path):
                plan.remarks.append(f'{path} has comments; remove "{_SCREEN}" from it yourself.')
        if self._is_our_loader(plan):
            plan.write(self._loader, None, "remove the file that loads the plugin")


def _lists_the_screen(path: Path) -> bool:
    listed = json_toml.with_comments(path).get("plugin")
    return isinstance(listed, list) and _SCREEN in listed


def _is_plain(plan: Plan, path: Path) -> bool:
    try:
        json_toml.parse(path, plan.read(path) or "")
    except BusError:
        return False
    return True


INSTALLER = OpenCode
