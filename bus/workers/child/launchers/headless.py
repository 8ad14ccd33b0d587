"""Runs a child with no terminal: one process for each turn, whose output goes to files."""

import subprocess
from pathlib import Path

from bus.errors import BusError
from bus.hosts.meter import ERRORS, OUTPUT
from bus.system import environment
from bus.system.groups import Group
from bus.workers.child.launchers.base import SUPERVISOR

_KEPT = 2000


class HeadlessLauncher:
    def __init__(self) -> None:
        self._spare: subprocess.Popen[bytes] | None = None
        self._started: list[subprocess.Popen[bytes]] = []

    def warm_up(self) -> None:
        """Starts the next supervisor now, so that its job need not wait for Python to load."""
        self._started = [process for process in self._started if process.poll() is None]
        if self._spare is None or self._spare.poll() is not None:
            self._spare = subprocess.Popen(
                SUPERVISOR,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env=environment.for_program(),
                start_new_session=True,
            )
            self._started.append(self._spare)

    def start(self, name: str, job: int, assignment: bytes) -> None:
        self.warm_up()
        supervisor, self._spare = self._spare, None
        assert supervisor and supervisor.stdin
        try:
            with supervisor.stdin as pipe:
                pipe.write(assignment)
        except BrokenPipeError:
            raise BusError("its supervisor did not start", "run `bus doctor`") from None

    def close(self) -> None:
        if self._spare:
            self._spare.kill()
            self._spare.communicate()
            self._spare = None


class NoTerminal:
    def __init__(self) -> None:
        self._group: Group | None = None
        self._errors: Path | None = None

    def run(
        self, command: list[str], folder: str, env: dict[str, str], files: Path, locks: list[int]
    ) -> "subprocess.Popen[bytes]":
        self.end()
        self._errors = files / ERRORS
        env = environment.for_no_pane(env) | {"PWD": folder}
        with (files / OUTPUT).open("ab") as output, self._errors.open("wb") as errors:
            self._group = Group(command, folder, env, stdout=output, stderr=errors, locks=locks)
        return self._group.process

    def end(self) -> None:
        if self._group:
            self._group.end()

    def recent_output(self) -> str:
        said = self._errors.read_bytes()[-_KEPT:].strip() if self._errors else b""
        return f"(its error output)\n{said.decode(errors='replace')}" if said else ""
