"""Installs into Pi: one folder in `extensions/`, which it loads by itself."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from os.path import expanduser
from pathlib import Path

from bus.config_files import findings
from bus.config_files.findings import Finding
from bus.config_files.json_toml import with_comments
from bus.config_files.plan import Plan
from bus.hosts.pi import HOST, config_folder
from bus.hosts.relay_installer import RelayInstaller


class Pi(RelayInstaller):
    host = HOST
    package = "@earendil-works/pi-coding-agent"
    oldest = "1.11.0"
    kind = "extension"
    advice = "Start Pi as usual. Type /bus in a session to let mail wake it."
    scripts = {"index.js": "pi.js"}  # noqa: RUF012

    def __init__(self) -> None:
        super().__init__(config_folder(), "extensions")

    def files(self) -> dict[str, str]:
        # If the scripts were marked as modules, Node would load them, and keep them past a /reload.
        return super().files() | {"package.json": "{}\n"}

    def conflicts(self, plan: Plan) -> Iterator[Finding]:
        path, parent = self.config / "settings.json", self.folder.parent
        if self._is_disabled(with_comments(path).get("extensions")):
            yield findings.fail(f"{path} disables the extension", "enable it in `pi config`")
        for path in (parent / "index.ts", parent / "index.js"):
            if path.exists():
                words = f"Pi loads only {path}, and no extension beside it"
                yield findings.fail(words, "give that file another name")
        for path in (parent / name for name in (".gitignore", ".ignore", ".fdignore")):
            if _ignores_bus(path):
                words = f"Pi skips the extension, since {path} ignores it"
                yield findings.fail(words, "add the line `!bus/` to that file")

    def _is_disabled(self, entries: object) -> bool:
        """`!` excludes by a pattern, `+` includes a path despite that, and `-` excludes a path."""
        own = self.folder / "index.js"
        paths = {str(own), str(own.relative_to(self.config))}
        listed = [f"{entry}" for entry in entries] if isinstance(entries, list) else []
        rules = {(entry[:1], expanduser(entry[1:])) for entry in listed}
        exact = {sign for sign, path in rules if path.removeprefix("./") in paths}
        patterns = [pattern for sign, pattern in rules if sign == "!"]
        is_excluded = any(_matches(path, each) for path in (*paths, own.name) for each in patterns)
        return "-" in exact or (is_excluded and "+" not in exact)


def _matches(path: str, pattern: str) -> bool:
    """Only `**` reaches across folders."""
    return fnmatchcase(path, pattern) and ("**" in pattern or path.count("/") == pattern.count("/"))


def _ignores_bus(path: Path) -> bool:
    """The last line that matches the folder decides."""
    lines = path.read_text("utf-8", "replace").splitlines() if path.is_file() else []
    rules = [line for line in lines if fnmatchcase("bus", line.strip("!/ ").removeprefix("**/"))]
    return bool(rules) and not rules[-1].startswith("!")


INSTALLER = Pi
