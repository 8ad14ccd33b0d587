"""Runs a check or a `setup`: a shell command with a time limit, of whose output the end is kept."""

import re
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from bus import text
from bus.system.groups import Group, keeping_the_end
from bus.workers.confinement.rules import Rules

_KEPT = 4000
_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


@dataclass
class Result:
    passed: bool
    output: str


@dataclass(frozen=True)
class Runner:
    env: Mapping[str, str]
    timeout: int
    """In milliseconds, for each command."""
    look: Callable[[], None] = lambda: None
    """Called often while a command runs. It stops the command by raising."""
    locks: Sequence[int] = ()
    """These stay held until a command has ended, even if this process is killed."""
    rules: Rules | None = None
    """Without them, a command has the user's own rights."""

    def run(
        self, command: str, folder: str, own: Sequence[str] = (), *, is_setup: bool = False
    ) -> Result:
        """Runs the command, then ends its process group. It may write in `own`, or its folder."""
        env, words = {**self.env, "PWD": folder}, ["/bin/sh", "-c", command]
        if not (rules := self.rules):
            return self._run(words, folder, env)
        # It gets a TMPDIR of its own, since /tmp is closed to it if that holds the checkout.
        with tempfile.TemporaryDirectory(prefix="bus-", ignore_cleanup_errors=True) as scratch:
            prefix = rules.prefix(env, [*(own or [folder]), scratch], for_setup=is_setup)
            own_folders = {"TMPDIR": scratch, "UV_TOOL_DIR": f"{scratch}/uv"}  # uvx writes there.
            result = self._run([*prefix, *words], folder, env | own_folders)
        if not result.passed and (hint := rules.explain(result.output, env)):
            result.output, last_line = result.output.rpartition("\n")[::2]
            result.output += f"\n{hint}\n{last_line}"
        return result

    def _run(self, command: list[str], folder: str, env: dict[str, str]) -> Result:
        end = bytearray()
        group = Group(command, folder, env, stderr=subprocess.STDOUT, locks=self.locks)
        status = group.follow([keeping_the_end(end, _KEPT)], self.timeout / 1000, self.look)
        output = _COLOURS.sub("", end.decode(errors="replace")).strip("\r\n")
        if status is None:
            output += f"\n(It timed out after {text.span(self.timeout)}.)"
        elif status:
            output += f"\n(It exited with status {status}.)"
        return Result(status == 0, output.lstrip("\n"))
