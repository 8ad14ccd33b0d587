"""Runs a child in a tmux window: in the caller's tmux session, or else in a new one."""

import errno
import os
import time
from contextlib import suppress
from pathlib import Path

import libtmux

from bus.system import tmux, tmux_objects
from bus.workers import private
from bus.workers.child.launchers.base import SUPERVISOR

_LOCATION = "#{session_name}:#{window_index}"
_TIME_TO_START = 20  # Seconds.


class TmuxLauncher:
    def start(self, name: str, job: int, assignment: bytes) -> str:
        """It is sent through a FIFO: tmux takes 16 KB at most, and shows its commands to all."""
        fifo = private.new_fifo()
        try:
            pane = _open_window(name, job, [*SUPERVISOR, str(fifo)])
            with open(_when_read(fifo, pane), "wb") as pipe:
                window = tmux_objects.ask(pane, _LOCATION)
                pipe.write(assignment)
        except BrokenPipeError:
            raise _closed_at_once() from None
        finally:
            fifo.unlink(missing_ok=True)
        return window

    def close(self) -> None:
        pass


def _open_window(name: str, job: int, command: list[str]) -> libtmux.Pane:
    # libtmux's `new_window` would give the command to the user's shell. Given it as several
    # words, tmux runs it directly.
    options = ["-dP", "-F", "#{pane_id}", "-n", name, "-c", "/", "--", *command]
    # The variables outlive their server, and another may have taken its socket.
    own_server, _ = tmux.here()
    own = tmux_objects.own_pane() if own_server and tmux.panes(own_server) else None
    server = own.server if own else tmux_objects.Server()
    if session_id := _session_of(own):
        session = libtmux.Session(server=server, session_id=session_id)
        opened = session.cmd("new-window", *options, target=f"{session_id}:")
    else:
        # A session that is made detached would be destroyed at once under this option.
        keep = [tmux.THEN, "set-option", "destroy-unattached", "off"]
        ask = [tmux.THEN, "show-options", "-sv", "exit-unattached"]
        label = f"bus-{name.replace('.', '_')}-{job}"
        with suppress(tmux.TmuxError):
            server.cmd("has-session", target=f"={label}")
            label += f"-{os.getpid()}"
        new = ["-s", label, "-x", "160", "-y", "50"]
        opened = server.cmd("new-session", *new, *options, *keep, *ask)
        if opened.stdout[1:] == ["on"]:
            with suppress(tmux.TmuxError):
                server.cmd("kill-pane", target=opened.stdout[0])
            raise tmux.TmuxError(
                "your tmux has exit-unattached on, so a detached child would not last",
                "run this inside tmux, or add --headless",
            )
    return libtmux.Pane(server=server, pane_id=opened.stdout[0])


def _session_of(pane: libtmux.Pane | None) -> str | None:
    """Returns None also if the caller's pane has been closed since it started."""
    try:
        return tmux_objects.ask(pane, "#{session_id}") if pane else None
    except tmux.TmuxError:
        return None


def _when_read(fifo: Path, pane: libtmux.Pane) -> int:
    """Opens the FIFO for writing, as soon as the supervisor has opened it."""
    started = time.monotonic()
    look_at = started + 1
    while (now := time.monotonic()) < started + _TIME_TO_START:
        try:
            descriptor = os.open(fifo, os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
        else:
            os.set_blocking(descriptor, True)
            return descriptor
        if now > look_at and not _session_of(pane):
            break
        look_at = now + 1 if now > look_at else look_at
        time.sleep(0.005)
    with suppress(tmux.TmuxError):
        pane.kill()
    raise _closed_at_once()


def _closed_at_once() -> tmux.TmuxError:
    return tmux.TmuxError(
        "tmux closed the child's window, or ran nothing in it",
        "look for a hook in your tmux settings that does so, or add --headless",
    )
