"""Runs a program so that it, and all that it starts, cannot outlive this process."""

import os
import selectors
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import IO

from bus.system import processes

# Its stdin closes when this process ends, even by SIGKILL.
_GUARD = """trap '' HUP INT TERM; read -r group; read -r _
[ -z "$group" ] || { kill -TERM "-$group" && sleep 2 && kill -KILL "-$group"; }
exec "$@"
"""
_LOOK_EVERY, _MOMENT, _PAUSE = 0.1, 0.2, 0.01  # Seconds.

Output = IO[bytes] | int
Take = Callable[[bytes], None]


class Guard:
    """A shell that acts if this process dies: it ends a process group, then runs `report`."""

    def __init__(self, report: Sequence[str] = (), locks: Sequence[int] = ()) -> None:
        """The file `locks` stay held for as long as it lives."""
        only_a_path = {"PATH": os.environ.get("PATH", "") + os.pathsep + os.defpath}
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, "bus-guard", *report],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=None if report else only_a_path,
            cwd="/",
            start_new_session=True,
            pass_fds=locks,
        )

    def cover_this_process(self) -> None:
        """A new process calls this before it becomes its program, so none runs unguarded."""
        assert self._shell.stdin
        os.write(self._shell.stdin.fileno(), b"%d\n" % os.getpid())

    def act_now(self) -> None:
        self._shell.communicate()

    def dismiss(self) -> None:
        if self._shell.returncode is None:
            self._shell.kill()
            self._shell.communicate()


class Group:
    """A program in a session of its own.

    It has no terminal, so one that would ask there for a password fails in place of hanging.
    """

    def __init__(
        self,
        command: list[str],
        folder: str | None,
        env: Mapping[str, str],
        *,
        stdout: Output = subprocess.PIPE,
        stderr: Output = subprocess.PIPE,
        locks: Sequence[int] = (),
    ) -> None:
        """The file `locks` stay held until the whole group has gone."""
        self._guard, self._has_ended = Guard(locks=locks), False
        try:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                cwd=folder,
                env=env,
                bufsize=0,
                start_new_session=True,
                preexec_fn=self._guard.cover_this_process,
            )
        except BaseException:
            self._guard.act_now()
            raise

    def follow(
        self, takers: Sequence[Take], seconds: float, look: Callable[[], None], grace: float = 5
    ) -> int | None:
        """Reads the program until it exits, ends its group, and returns its status.

        Returns None if it took over `seconds`. `takers` get the pieces of stdout and, if that is a
        pipe of its own, of stderr. They and `look`, which is called often, stop it by raising.
        """
        process, give_up = self.process, time.monotonic() + seconds
        with process, selectors.DefaultSelector() as pipes:
            for pipe, take in zip((process.stdout, process.stderr), takers, strict=False):
                assert pipe
                pipes.register(pipe, selectors.EVENT_READ, take)
            try:
                while process.poll() is None and (left := give_up - time.monotonic()) > 0:
                    _read(pipes, min(left, _LOOK_EVERY))
                    if not pipes.get_map():
                        with suppress(subprocess.TimeoutExpired):
                            process.wait(_LOOK_EVERY)
                    look()
                if (status := process.returncode) is None:
                    # It may say where it hangs, as it is ended.
                    self.end(grace, meanwhile=lambda: _read(pipes, _PAUSE))
                _read(pipes, _LOOK_EVERY)  # What it has left running may hold the pipes open.
            finally:
                self.end(grace)
        return status

    def end(self, grace: float = 5, meanwhile: Callable[[], None] = lambda: None) -> None:
        """Sends SIGTERM to the group, and after `grace` seconds SIGKILL to what is left.

        What a program has left behind as it exited gets only a moment.
        """
        if self._has_ended:  # Its id may be another's by now.
            return
        give_up = time.monotonic() + (grace if self.process.poll() is None else _MOMENT)
        if self._signal(signal.SIGTERM):
            while time.monotonic() < give_up and self._has_a_live_member():
                meanwhile()
                time.sleep(_PAUSE)
            self._signal(signal.SIGKILL)
        self._has_ended = True
        self.process.wait()
        self._guard.dismiss()

    def _has_a_live_member(self) -> bool:
        if self.process.poll() is None:
            return True
        if sys.platform != "linux":  # A sandbox there may refuse the list of processes.
            return self._signal(0)
        # Here zombies take signals too, and in a container they may never be reaped.
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with suppress(OSError):
                if os.getpgid(pid) == self.process.pid and processes.stamp(pid):
                    return True
        return False

    def _signal(self, number: int) -> bool:
        try:
            os.killpg(self.process.pid, number)
        except (ProcessLookupError, PermissionError):  # macOS gives the second for zombies.
            return False
        return True


def _read(pipes: selectors.BaseSelector, seconds: float) -> None:
    """Passes on what comes for that long, or until every pipe has closed."""
    until = time.monotonic() + seconds
    while pipes.get_map():
        for pipe, _ in pipes.select(until - time.monotonic()):
            if piece := os.read(pipe.fd, 1 << 20):
                pipe.data(piece)
            else:
                pipes.unregister(pipe.fd)
        if time.monotonic() >= until:
            return


def keeping_the_end(end: bytearray, size: int) -> Take:
    """Returns a taker that leaves the last `size` bytes in `end`."""

    def take(piece: bytes) -> None:
        end[:] = (end + piece)[-size:]

    return take
