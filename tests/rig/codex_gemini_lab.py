"""The lab with real, interactive sessions of Codex and Gemini beside Claude Code's."""

import json
import shlex
import time
from dataclasses import dataclass

import psutil

from tests.rig import codex, gemini, tools
from tests.rig.home import wait_until
from tests.rig.lab import Lab, Session


class MixedLab(Lab):
    def __init__(self, root):
        programs = {host: tools.need_host(host) for host in ("codex", "gemini")}
        programs["node"] = tools.need("node")
        super().__init__(root)
        for name, program in programs.items():
            (self.root / "bin" / name).symlink_to(program)
        # Codex runs commands in a login shell, which sets PATH afresh.
        (self.home / ".bash_profile").write_text(f"PATH={shlex.quote(self.env['PATH'])}\n")
        self.models = {"codex": codex.CodexModel(), "gemini": gemini.GeminiModel()}
        codex.set_up(self, self.models["codex"].url)
        gemini.set_up(self, self.models["gemini"].url)
        self._has_trusted_hooks = False
        self.sessions = {}

    def session_of(self, host):
        """The session that is named after its host, started on first use."""
        if host not in self.sessions:
            self.sessions[host] = self.open(host, host)
        return self.sessions[host]

    def open(self, host, name, *args, env=None):
        """Starts a session in a new window, and gives it a first prompt and then its name."""
        with self.api() as bus:
            known = {agent.agent_id for agent in bus.agents()}
        variables = (f"{key}={value}" for key, value in (self.env | (env or {})).items())
        window = ["new-window", "-dP", "-F", "#{pane_id} #{pane_pid}", "-c", self.project]
        pane, pid = self.tmux(*window, "env", *variables, host, *args).split()
        session = OtherSession(self, pane, int(pid), host)
        if host == "codex" and not self._has_trusted_hooks:
            session.accept_hooks()
            self._has_trusted_hooks = True
        session.wait_for_screen({"codex": "mock default", "gemini": "Type your message"}[host])
        session.type(f"hello {name}")

        def newcomer():
            with self.api() as bus:
                return next((a for a in bus.agents() if a.agent_id not in known), None)

        session.agent_id = wait_until(newcomer, "the session to register", 60).agent_id
        session.request(f"hello {name}")
        session.wait_until_idle()
        self.bus("register", "--me", session.agent_id, "--name", name)
        return session

    def forget_rules(self):
        for model in (self, *self.models.values()):
            model.rules.clear()

    def codex_daemons(self):
        """By the pid files in this lab's home, and only if their program is in it too."""
        for path in self.home.glob(".codex/app-server-daemon/*.pid"):
            try:
                process = psutil.Process(json.loads(path.read_text())["pid"])
                if process.exe().startswith(str(self.home)):
                    yield process
            except psutil.NoSuchProcess:
                pass

    def close(self):
        for daemon in self.codex_daemons():
            daemon.kill()
        super().close()
        for model in self.models.values():
            model.close()


@dataclass
class OtherSession(Session):
    host: str
    agent_id: str | None = None

    @property
    def model(self):
        return self.lab.models[self.host]

    @property
    def info(self):
        return self.lab.agent(self.agent_id)

    def accept_hooks(self):
        self.wait_for_screen("Hooks need review")

        def is_chosen():  # Keys that come as the dialog opens are dropped.
            self.press("Down")
            time.sleep(0.2)
            return "\u203a 2. Trust all" in self.screen()

        wait_until(is_chosen, "the choice to trust the hooks")
        self.press("Enter")

    def type(self, prompt):
        """As a paste, after which these hosts need less of a gap before Enter."""
        self.lab.tmux("set-buffer", "--", prompt, ";", "paste-buffer", "-dp", "-t", self.pane)
        self.wait_for_screen(prompt[-30:])
        # Gemini's Enter takes the highlighted suggestion, which lags behind a slash command.
        time.sleep((1 if prompt.startswith("/") else 0.15) if self.host == "gemini" else 0)
        self.submit(prompt)

    def input_line(self):
        if self.host != "gemini":
            return super().input_line()
        # Its cursor wanders while it redraws. The box is what follows its last rule.
        return self.screen().rpartition("\u2500" * 40 + "\n")[2]

    def _is_own(self, request):
        """Gemini's requests do not name their session."""
        return self.host == "gemini" or f"codex-{request.session_id}" == self.agent_id

    def request(self, words, *, since=0, timeout=60):
        def matches(request):
            return self._is_own(request) and words in request.new_text

        try:
            return self.model.wait_for_request(matches, since=since, timeout=timeout)
        except TimeoutError as error:
            raise TimeoutError(f"{error}, for {words!r}; the screen:\n{self.screen()}") from None

    def requests(self, since=0):
        return [r for r in self.model.requests if r.is_turn and r.at >= since and self._is_own(r)]

    def command(self, words):
        """Types the host's form of `/bus WORDS`."""
        self.say(f"{'$' if self.host == 'codex' else '/'}bus {words}")
        self.wait_until_idle()

    def arm(self):
        self.command("on")
        wait_until(lambda: self.info.will_wake, "the session to be armed")
        return self
