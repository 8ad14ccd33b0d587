"""Runs a child in a tmux window: in the caller's tmux session, or else in a new one."""

import libtmux

from bus.system import tmux, tmux_objects

_LOCATION = "#{session_name}:#{window_index}"


class TmuxLauncher:
    def start(self, name: str, job: int, folder: str, command: list[str]) -> str:
        # libtmux's `new_window` would give the command to the user's shell. Given it as several
        # words, tmux runs it directly.
        options = [
            "-dP",
            "-F",
            _LOCATION,
            "-n",
            name,
            "-c",
            tmux.unexpanded(folder),
            "--",
            *command,
        ]
        if pane := tmux_objects.own_pane():
            session_id = tmux_objects.ask(pane, "#{session_id}")
            session = libtmux.Session(server=pane.server, session_id=session_id)
            return session.cmd("new-window", *options, target=f"{session_id}:").stdout[0]
        new = ["-s", f"bus-{name.replace('.', '_')}-{job}", "-x", "160", "-y", "50"]
        return tmux_objects.Server().cmd("new-session", *new, *options).stdout[0]

    def recent_output(self) -> str:
        pane = tmux_objects.own_pane()
        try:
            lines = pane.capture_pane(join_wrapped=True) if pane else []
        except tmux.TmuxError:
            return ""
        shown = [line.strip() for line in lines if line.strip(" ─")][-25:]
        return "\n".join(["(its screen)", *shown]) if shown else ""
