"""Checks that a person who types `bus` gets this program. Agents do not depend on that."""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from bus.config_files import findings
from bus.config_files.findings import Finding


def examine() -> Iterator[Finding]:
    if not (command := shutil.which("bus")):
        fix = "add its folder, as `uv tool update-shell` and `pipx ensurepath` do"
        yield findings.warn("`bus` is not on your PATH", f"{fix}, and open a new shell")
        return
    with Path(command).open("rb") as file:
        if b"bus.cli" not in file.read(4096):
            words = f"`bus` on PATH is another program, {command}"
            yield findings.warn(words, f"remove it, or put {Path(sys.executable).parent} first")
