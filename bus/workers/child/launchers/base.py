"""Where a child runs. A `Launcher` starts its supervisor, which runs the host in a `Place`."""

import subprocess
from pathlib import Path
from typing import Protocol

from bus.system import processes

SUPERVISOR = processes.calling("bus.workers.child.supervisor:main")
"""The supervisor's command. It reads its assignment from stdin, or from the FIFO that follows."""


class Launcher(Protocol):
    def start(self, name: str, job: int, assignment: bytes) -> str | None:
        """Starts a supervisor apart from this process. Returns its tmux window, if it has one."""

    def close(self) -> None:
        """Ends anything that it has kept ready for the next start."""


class Place(Protocol):
    """The supervisor's own terminal, or the lack of one."""

    def run(
        self, command: list[str], folder: str, env: dict[str, str], files: Path, locks: list[int]
    ) -> "subprocess.Popen[bytes]":
        """Starts the host. `files` is the child's private folder."""

    def end(self) -> None:
        """Ends the host, if it is running."""

    def recent_output(self) -> str:
        """Returns the end of what the host has shown."""
