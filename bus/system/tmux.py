"""Plain tmux calls, for hooks and `send`. A server is named "socket,pid", as in `$TMUX`."""

from __future__ import annotations

import os

from bus.errors import BusError
from bus.fast.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping


THEN = "\0"
"""As an argument, ends one command and starts the next. No real argument can hold it."""


class TmuxError(BusError):
    pass


class Pane(Record):
    pane: str
    session: str
    window_index: str
    window_name: str


def here(env: Mapping[str, str] = os.environ) -> tuple[str | None, str | None]:
    """Returns the server and pane that a process with this environment runs in."""
    return (env.get("TMUX", "").rpartition(",")[0] or None, env.get("TMUX_PANE") or None)


def run(server: str | None, *arguments: str) -> list[str]:
    """Runs a tmux command and returns its lines. With no server, tmux's default one."""
    import subprocess

    from bus.system import environment

    socket = ["-S", server.rpartition(",")[0]] if server else []
    # tmux takes a semicolon at the end of any argument as the end of the command.
    literal = [word[:-1] + "\\;" if word.endswith(";") else word for word in arguments]
    literal = [";" if word == THEN else word for word in literal]
    try:
        done = subprocess.run(
            ["tmux", "-u", *socket, *literal],
            capture_output=True,
            env=environment.for_tmux(),
            encoding="utf-8",
            errors="backslashreplace",
            check=False,
        )
    except FileNotFoundError:
        raise TmuxError("tmux is not on PATH; install it") from None
    if done.returncode:
        raise TmuxError(f"tmux {arguments[0]}: {' '.join(done.stderr.split())}")
    return done.stdout.rstrip("\n").split("\n") if done.stdout.strip("\n") else []


def unexpanded(words: str) -> str:
    """Protects an argument that tmux expands as a format, where `#(…)` would run a command."""
    return words.replace("#", "##")


def panes(server: str) -> list[Pane]:
    """Where each pane is now. Empty if the server is gone, or another has taken its socket."""
    gap = f"<{os.urandom(4).hex()}>"  # A name can hold any printable character.
    fields = "#{pid} #{pane_id} #{session_name} #{window_index} #{window_name}".replace(" ", gap)
    try:
        rows = [row.split(gap) for row in run(server, "list-panes", "-a", "-F", fields)]
    except TmuxError:
        return []
    return [
        Pane(pane=row[1], session=row[2], window_index=row[3], window_name=row[4])
        for row in rows
        if len(row) == 5 and server.endswith("," + row[0])
    ]
