"""libtmux's objects, for all that drives tmux off the fast path.

Their commands go through `tmux.run`, so a failure raises `TmuxError`, and a server that one starts
inherits nothing of the caller's session.
"""

from typing import Any

import libtmux
from libtmux.common import tmux_cmd

from bus.system import tmux


class Server(libtmux.Server):
    def __init__(self, name: str | None = None) -> None:
        """`name` is as in `$TMUX`. With none, it is tmux's default server."""
        super().__init__(socket_path=name and name.rpartition(",")[0])
        self._name = name

    def cmd(self, cmd: str, *args: Any, target: str | int | None = None) -> tmux_cmd:
        words = [cmd, *(() if target is None else ("-t", target)), *args]
        done = tmux_cmd.__new__(tmux_cmd)
        done.stdout, done.stderr, done.returncode = tmux.run(self._name, *map(str, words)), [], 0
        return done


def pane(server: str | None, pane_id: str) -> libtmux.Pane:
    return libtmux.Pane(server=Server(server), pane_id=pane_id)


def own_pane() -> libtmux.Pane | None:
    server, pane_id = tmux.here()
    return pane(server, pane_id) if server and pane_id else None


def ask(pane: libtmux.Pane, question: str) -> str:
    """Returns what a tmux format, such as `#{session_id}`, expands to in that pane."""
    return "".join(pane.cmd("display-message", "-p", question).stdout)
