"""Finds the version of the host on PATH, and compares it with the oldest that works."""

import json
import re
import shutil
from contextlib import suppress
from pathlib import Path

from bus.config_files import findings
from bus.config_files.findings import Finding
from bus.hosts.base import Host
from bus.system import programs

_VERSION = re.compile(r"\b\d+\.\d+\.\d+")
_TIMEOUT = 15  # Seconds.


def check(host: Host, package: str, oldest: str) -> Finding:
    program = shutil.which(host.name)
    found = program and _VERSION.search(_packaged(program, package) or _printed(program))
    if not found:
        cause = f"`{program} --version` gives none" if program else f"`{host.name}` is not on PATH"
        return findings.warn(
            f"{host.title}'s version is unknown, since {cause}",
            f"make sure that it is {oldest} or later",
        )
    if _numbers(found[0]) < _numbers(oldest):
        return findings.fail(
            f"{host.title} {found[0]} ({program}) is too old for mail to reach and wake it",
            f"upgrade it to {oldest} or later, as with `npm install -g {package}@latest`",
        )
    return findings.ok(f"{host.title} is {found[0]}, and bus needs {oldest} or later")


def _numbers(version: str) -> list[int]:
    return [int(number) for number in version.split(".")]


def _packaged(program: str, package: str) -> str | None:
    """Reads the version from the program's npm package. Running the program can take seconds."""
    for folder in Path(program).resolve().parents:
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            manifest = json.loads((folder / "package.json").read_bytes())
            if manifest["name"].startswith(package):  # A platform's own package has a suffix.
                return str(manifest["version"])
    return None


def _printed(program: str) -> str:
    try:
        # Node does not start in a folder that has been deleted.
        return programs.output_of([f"{Path(program).absolute()}", "--version"], _TIMEOUT, "/")
    except programs.ProgramError:
        return ""
