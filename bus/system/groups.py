"""Runs a program so that it, and all that it starts, cannot outlive this process."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from typing import IO

# The guard leads the process group. Its stdin closes when this process ends, even by SIGKILL.
_GUARD = "trap '' HUP INT TERM; read _; kill -TERM 0; sleep 2; kill -KILL 0"


class Group:
    def __init__(
        self,
        command: list[str],
        folder: str,
        env: Mapping[str, str],
        *,
        stdout: IO[bytes] | int,
        stderr: IO[bytes] | int,
        locks: Sequence[int] = (),
    ) -> None:
        """The file `locks` stay held until the whole group has gone."""
        quiet = subprocess.DEVNULL
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD],
            stdin=subprocess.PIPE,
            stdout=quiet,
            stderr=quiet,
            env={"PATH": env.get("PATH", "") + os.pathsep + os.defpath},
            cwd="/",
            process_group=0,
            pass_fds=locks,
        )
        try:
            self.process = subprocess.Popen(
                command,
                stdin=quiet,
                stdout=stdout,
                stderr=stderr,
                cwd=folder,
                env=env,
                process_group=self._guard.pid,
            )
        except BaseException:
            self._kill()
            raise

    def end(self) -> None:
        """Gives the program five seconds to stop, then kills what is left of the group."""
        if self._guard.returncode is None:
            if self.process.poll() is None:
                os.killpg(self._guard.pid, signal.SIGTERM)
                end_process(self.process)
            self._kill()

    def _kill(self) -> None:
        try:
            os.killpg(self._guard.pid, signal.SIGKILL)  # Until it is reaped, its id is not reused.
        except (ProcessLookupError, PermissionError):  # macOS gives the second for zombies.
            pass
        self._guard.communicate()


def end_process(process: "subprocess.Popen[bytes]") -> None:
    process.terminate()
    try:
        process.wait(5)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
