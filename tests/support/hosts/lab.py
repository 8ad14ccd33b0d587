"""The lab with every real host in it."""

import json
import shlex

import psutil

from tests.support import tools
from tests.support.home import wait_until
from tests.support.hosts.claude import Claude
from tests.support.hosts.codex import Codex
from tests.support.hosts.gemini import Gemini
from tests.support.hosts.opencode import OpenCode
from tests.support.hosts.pi import Pi
from tests.support.lab import Lab

DRIVERS = (Claude, Codex, Gemini, Pi, OpenCode)


class MixedLab(Lab):
    def __init__(self, root):
        self.drivers = {driver.host: driver for driver in DRIVERS}
        for host in self.drivers:  # To skip before anything has started.
            tools.need_host(host)
        tools.need("node"), tools.need_node()
        super().__init__(root)
        self.models = {driver.host: driver.set_up(self) for driver in DRIVERS}
        self._has_trusted_hooks = False
        self.sessions = {}

    def add_program(self, name, *command):
        path = self.root / "bin" / name
        path.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
        path.chmod(0o700)

    def session_of(self, host, name=None, *args, env=None):
        """The session of that name, or its host's. It starts on first use, and outlives tests."""
        if (name := name or host) not in self.sessions:
            self.sessions[name] = self.open(host, name, *args, env=env)
        return self.sessions[name]

    def prepare(self, host):
        """Does what the host's user must do once, before it runs bus's hooks."""
        if host == "codex" and not self._has_trusted_hooks:
            self.session_of(host)

    def open(self, host, name, *args, env=None):
        """Starts a session in a new window, and gives it a first prompt and then its name."""
        variables = (f"{key}={value}" for key, value in (self.env | (env or {})).items())
        window = ["new-window", "-dP", "-F", "#{pane_id} #{pane_pid}", "-c", self.project]
        pane, pid = self.tmux(*window, "env", *variables, host, *args).split()
        session = self.drivers[host](self, pane, int(pid))
        if host == "codex" and not self._has_trusted_hooks:
            session.accept_hooks()
            self._has_trusted_hooks = True
        session.greet()
        with self.api(session.agent_id) as bus:
            bus.register(name)
        return session

    def in_a_pane(self):
        """The variables of a command that a person runs in the lab's tmux."""
        shown = self.tmux("display", "-p", "#{socket_path},#{pid},0\n#{pane_id}")
        return dict(zip(("TMUX", "TMUX_PANE"), shown.splitlines(), strict=True))

    def wait_until_read(self, message_id):
        wait_until(lambda: self.show(message_id).status == "done", "the receipt", 60)

    def senders_of(self, body):
        """Waits for mail with just that body. A search would match its words anywhere."""
        return wait_until(
            lambda: [m.from_name for m in self.log(limit=20) if m.body == body], body, 60
        )

    def reset(self):
        """Leaves only the sessions of `session_of`, idle, unarmed and with full wake budgets."""
        for model in self.models.values():
            model.rules.clear()
            model.tokens = None
        kept = [session.pane for session in self.sessions.values()]
        for pane in self.tmux("list-panes", "-sF", "#{pane_id}", "-t", "lab").split()[1:]:
            if pane not in kept:
                self.run("tmux", "-S", self.root / "tmux.sock", "kill-pane", "-t", pane)
        for session in self.sessions.values():
            session.wait_until_idle()
        for model in self.models.values():
            model.requests.clear()  # Or a wait for common words could end on an earlier test's.
        self.sql("UPDATE agents SET armed = 0, budget_full_at = 0 WHERE kind = 'session'")
        # A session that was closed in mid-turn leaves mail for the next one that takes its name.
        self.sql(
            "UPDATE agents SET name = agent_id, name_key = agent_id "
            "WHERE kind = 'session' AND agent_id NOT IN (SELECT value FROM json_each(?))",
            json.dumps([session.agent_id for session in self.sessions.values()]),
        )

    def codex_daemons(self):
        """By the pid files in this lab's home, and only if that is their home too."""
        for path in self.home.glob(".codex/app-server-daemon/*.pid"):
            try:
                process = psutil.Process(json.loads(path.read_text())["pid"])
                if process.environ().get("HOME") == str(self.home):
                    yield process
            except psutil.NoSuchProcess:
                pass

    def close(self):
        for daemon in self.codex_daemons():
            daemon.kill()
        super().close()
        for model in self.models.values():
            model.close()
