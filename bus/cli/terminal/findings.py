"""What `doctor` and `link status` found."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rich.text import Text

from bus import text
from bus.cli.terminal.style import show, state

if TYPE_CHECKING:
    from bus.config_files.findings import Finding


def findings(found: list[Finding]) -> None:
    lines = [
        Text.assemble(
            state(finding.state),
            " " * (5 - len(finding.state)),
            text.line(finding.words, 1000),
            (f"\n     fix: {text.line(finding.fix, 1000)}", "bold") if finding.fix else "",
        )
        for finding in found
    ]
    show(*lines, wrap=False)
