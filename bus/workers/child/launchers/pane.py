"""The supervisor's half of running a child in tmux: the host gets the supervisor's own pane."""

import os
import subprocess
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from bus.system import environment, tmux

if TYPE_CHECKING:
    import libtmux


class OwnPane:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    @cached_property
    def _pane(self) -> "libtmux.Pane | None":
        """Loads libtmux at first use, so that the host does not wait for that to start."""
        from bus.system import tmux_objects

        return tmux_objects.own_pane()

    def run(
        self, command: list[str], folder: str, env: dict[str, str], files: Path, locks: list[int]
    ) -> "subprocess.Popen[bytes]":
        """The host needs no guard here: it is hung up on when this process ends."""
        os.chdir(folder)  # tmux opens the person's new panes where this process is.
        self._process = subprocess.Popen(
            command, env=environment.for_this_pane(env) | {"PWD": folder}
        )
        return self._process

    def end(self) -> None:
        if self._process and self._process.poll() is None:
            self._process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(5)
            self._process.kill()
            self._process.wait()
            with suppress(tmux.TmuxError):
                if self._pane:
                    self._pane.cmd("set-option", "-p", "remain-on-exit", "off")

    def recent_output(self) -> str:
        try:
            lines = self._pane.capture_pane(join_wrapped=True) if self._pane else []
        except tmux.TmuxError:
            return ""
        shown = [line.strip() for line in lines if line.strip(" ─")][-25:]
        return "\n".join(["(its screen)", *shown]) if shown else ""
