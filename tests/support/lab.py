"""Real, interactive Claude Code sessions in a private tmux server, against a scripted model."""

import json
import shutil
import time
import uuid
from dataclasses import dataclass

import psutil

from tests.support import tools
from tests.support.home import BIN, Home, wait_until
from tests.support.hosts.model import AnthropicModel
from tests.support.mock_model import tool

API_KEY = "made-up-key-for-the-loopback-mock"


def bash(command, **options):
    return [tool("Bash", command=command, **options)]


class Lab(Home):
    """A home with the host in it. `bus` is on the tests' PATH, but not on the host's."""

    def __init__(self, root, program=None):
        super().__init__(root)
        self.config = self.home / ".claude"
        for folder in (self.config, self.root / "bin"):
            folder.mkdir()
        (self.root / "bin" / "claude").symlink_to(program or tools.need_host("claude"))
        self.model = AnthropicModel("Bash")
        self.rules = self.model.rules
        self.env |= {
            "PATH": f"{self.root / 'bin'}:{self.env['PATH']}",
            "CLAUDE_CONFIG_DIR": str(self.config),
            "SHELL": shutil.which("bash"),
            "ANTHROPIC_API_KEY": API_KEY,
            "ANTHROPIC_BASE_URL": self.model.url,
            "DISABLE_AUTOUPDATER": "1",
        }
        state = {
            "hasCompletedOnboarding": True,
            "hasSeenAutoDefaultNudge": True,
            "customApiKeyResponses": {"approved": [API_KEY[-20:]], "rejected": []},
            "projects": {str(self.project): {"hasTrustDialogAccepted": True}},
        }
        (self.config / ".claude.json").write_text(json.dumps(state))
        (self.config / "settings.json").write_text('{"permissions": {"defaultMode": "default"}}')
        self.tmux("new-session", "-d", "-s", "lab", "-x", "160", "-y", "50", "cat")

    def when(self, words, reply):
        """The model gives `reply` (or what it returns for the request) on newly seeing `words`."""
        self.rules.append((words, reply))

    def start(self, name=None, *args, settings=None, env=None, resume=None, cwd=None, ready=" on"):
        """Starts a session in a new window, and waits until it is on the bus."""
        session_id = resume or str(uuid.uuid4())
        variables = {"PATH": self.env["PATH"].replace(f"{BIN}:", "")} | (env or {})
        argv = ["env", *(f"{key}={value}" for key, value in variables.items())]
        argv += ["claude", "--resume" if resume else "--session-id", session_id]
        argv += ["--name", name] if name else []
        argv += ["--settings", json.dumps(settings)] if settings else []
        window = ["new-window", "-dP", "-F", "#{pane_id} #{pane_pid}", "-c", cwd or self.project]
        pane, pid = self.tmux(*window, *argv, *args).split()
        session = Session(self, pane, int(pid))
        assert session.info  # It waits for the session to register.
        session.wait_for_screen(ready)
        return session

    def inside_tmux(self):
        """The variables of a shell in this lab's tmux server."""
        where = self.tmux("display-message", "-p", "#{socket_path},#{pid},0 #{pane_id}").split()
        return dict(zip(["TMUX", "TMUX_PANE"], where, strict=True))

    def turns(self, since=0):
        return [r for r in self.model.requests if r.is_turn and r.at >= since]

    def close(self):
        """Ends the processes of this lab's own tmux server."""
        server = psutil.Process(int(self.tmux("display-message", "-p", "#{pid}")))
        started = server.children(recursive=True)
        super().close()
        for process in started:
            try:
                process.kill()
            except psutil.NoSuchProcess:
                pass
        self.model.close()


@dataclass
class Session:
    lab: Lab
    pane: str
    pid: int

    @property
    def info(self):
        """Its agent. While it changes conversations it has none for a moment, so this waits."""
        return wait_until(self.listed, "the session to register", 60)

    def listed(self):
        """Its agent as `bus list` has it now, or None."""
        with self.lab.api() as bus:
            return next((a for a in bus.agents() if a.pid == self.pid), None)

    def screen(self):
        shown = self.lab.tmux("capture-pane", "-p", "-J", "-t", self.pane)
        return "".join(line.rstrip(" ") + "\n" for line in shown.splitlines())

    def wait_for_screen(self, words, timeout=60):
        try:
            wait_until(lambda: words in self.screen(), repr(words), timeout)
        except TimeoutError as error:
            raise TimeoutError(f"{error}; the screen shows:\n{self.screen()}") from None

    def wait_for_cursor(self, column):
        ask = "display-message", "-p", "-t", self.pane, "#{cursor_x}"
        wait_until(lambda: int(self.lab.tmux(*ask)) == column, f"the cursor at column {column}")

    def press(self, *keys):
        self.lab.tmux("send-keys", "-t", self.pane, *keys)

    def insist(self, action, has_worked, what):
        """A host drops keys that come as it starts, or as it opens a dialog."""
        for _ in range(12):
            action()
            try:
                return wait_until(has_worked, timeout=5)
            except TimeoutError:
                pass
        raise TimeoutError(f"waited for {what}; the screen shows:\n{self.screen()}")

    def answer(self, shown, key):
        """Waits for a dialog to show these words, and presses the key until they have gone."""
        self.wait_for_screen(shown)
        self.insist(lambda: self.press(key), lambda: shown not in self.screen(), f"{key} to work")

    def type(self, prompt):
        self.press("-l", "--", prompt)
        self.wait_for_screen(prompt[-30:])
        time.sleep(0.3)  # An Enter that arrives with the text can be taken as part of a paste.
        self.submit(prompt)

    def submit(self, prompt):
        """A busy machine can lose an Enter, so it is repeated while the prompt is still there."""
        again = 0

        def is_gone():
            nonlocal again
            if time.monotonic() > again:
                self.press("Enter")
                again = time.monotonic() + 3
            return prompt[-30:].strip() not in self.input_line()

        try:
            wait_until(is_gone, "the prompt to be submitted")
        except AssertionError as error:
            if "can't find pane" not in str(error):  # A prompt that quits takes the pane with it.
                raise

    def input_line(self):
        row = self.lab.tmux("display-message", "-p", "-t", self.pane, "#{cursor_y}").strip()
        return self.lab.tmux("capture-pane", "-p", "-t", self.pane, "-S", row, "-E", row)

    def say(self, prompt):
        """Types a prompt, and returns the first request that it causes."""
        typed = time.time()
        self.type(prompt)
        return self.request("", since=typed)

    def request(self, words, *, since=0, timeout=60):
        """This session's first main-thread request that newly shows `words` to the model."""
        session_id = self.info.session_id

        def matches(request):
            is_own = request.session_id == session_id and not request.is_subagent
            return is_own and words in request.new_text

        try:
            return self.lab.model.wait_for_request(matches, since=since, timeout=timeout)
        except TimeoutError as error:
            raise TimeoutError(f"{error}, for {words!r}; the screen:\n{self.screen()}") from None

    def requests(self, since=0):
        session_id = self.info.session_id
        return [request for request in self.lab.turns(since) if request.session_id == session_id]

    def wait_until_idle(self):
        wait_until(lambda: self.info.activity == "idle", "the turn to end", 60)

    def arm(self):
        self.say("/bus")
        self.wait_until_idle()
        wait_until(lambda: self.info.will_wake, "the session to be armed")
        return self
