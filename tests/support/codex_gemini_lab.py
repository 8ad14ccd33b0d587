"""The lab with real, interactive sessions of Codex and Gemini beside Claude Code's."""

import json
import re
import shlex
import time
from dataclasses import dataclass

import psutil

from bus.wake import tmux_keys
from tests.support import codex, gemini, tools
from tests.support.codex_gemini_model import Call, Shell
from tests.support.home import wait_until
from tests.support.lab import Lab, Session
from tests.support.mock_model import ApiError

_RULE = "\u2500" * 40 + "\n"
_VETO = "if grep -q forbidden; then echo vet'oed' >&2; exit 2; fi"


class MixedLab(Lab):
    def __init__(self, root):
        programs = {host: tools.need_host(host) for host in ("codex", "gemini")}
        tools.need("node")  # To skip before anything has started.
        super().__init__(root)
        for name, program in programs.items():
            (self.root / "bin" / name).symlink_to(program)
        # Codex runs commands in a login shell, which sets PATH afresh.
        (self.home / ".bash_profile").write_text(f"PATH={shlex.quote(self.env['PATH'])}\n")
        self.models = {"codex": codex.CodexModel(), "gemini": gemini.GeminiModel()}
        self.models["claude"] = self.model
        # Run by root, Claude Code skips permissions only if it is told that this is a sandbox.
        self.env |= {"CLAUDE_CODE_MAX_RETRIES": "0", "IS_SANDBOX": "1"}
        codex.set_up(self, self.models["codex"].url)
        gemini.set_up(self, self.models["gemini"].url)
        self._has_trusted_hooks = False
        self.sessions = {}
        self.session_types = {"claude": Claude, "codex": Codex, "gemini": Gemini}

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
        session = self.session_types[host](self, pane, int(pid))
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
        """Leaves only the sessions of `session_of`, idle and unarmed."""
        for model in self.models.values():
            model.rules.clear()
            model.tokens = None
        kept = [session.pane for session in self.sessions.values()]
        for pane in self.tmux("list-panes", "-sF", "#{pane_id}", "-t", "lab").split()[1:]:
            if pane not in kept:
                self.run("tmux", "-S", self.root / "tmux.sock", "kill-pane", "-t", pane)
        for session in self.sessions.values():
            session.wait_until_idle()
        self.sql("UPDATE agents SET armed = 0 WHERE kind = 'session'")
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


@dataclass
class OtherSession(Session):
    """A session of any real host, as the conformance suite drives it.

    A subclass gives its `host`, `sigil`, `is_ready`, `input_line`, `_identify`, `_is_own` and
    `writing`; `headless`, the command that takes one prompt; `compacted`, what its screen then
    shows; and whatever below differs for it.
    """

    agent_id: str | None = None

    clear_command, compact_command, quit_command = "/clear", "/compact", "/quit"
    unasked = ()
    """Options with which it runs any command."""
    asking = ()
    """A child's options with which it asks before `risky`."""
    never_asks = False
    vetoed = "vetoed"
    tool_prefix = "bus_"
    subagent = None
    """Returns the call that gives a subagent this prompt."""
    waits_for_subagents = True

    @staticmethod
    def with_a_veto(lab):
        """Returns options and variables that add a hook, which stops a prompt with "forbidden"."""
        raise NotImplementedError

    @staticmethod
    def risky(command):
        return Shell(command)

    @staticmethod
    def outage():
        return ApiError("not now", 529, "overloaded_error")

    def interrupt(self):
        self.press("Escape")

    def discard_draft(self):
        self.press("C-u")

    def processes(self):
        """Those that end when the host crashes."""
        return [psutil.Process(self.pid)]

    @property
    def name(self):
        return self.info.name

    @property
    def model(self):
        return self.lab.models[self.host]

    @property
    def info(self):
        return self.lab.agent(self.agent_id)

    def greet(self):
        """The first prompt of a conversation, by which time it is on the bus."""
        self.type(words := f"hello {time.time_ns()}")
        first = self.model.wait_for_request(lambda request: words in request.new_text, timeout=60)
        self.agent_id = self._identify(first)
        self.wait_until_idle()

    def type(self, prompt):
        """As a paste, and once the host has caught up with its own stop hook."""
        wait_until(self.is_ready, f"{self.host} to take a prompt", 120)
        paste = ["set-buffer", "--", prompt, ";", "paste-buffer", "-dp", "-t", self.pane]

        def start_afresh():
            self.press("C-u")  # An earlier paste may be late, not lost.
            self.lab.tmux(*paste)

        self.insist(start_afresh, lambda: self.would_submit(prompt), repr(prompt))
        self.submit(prompt)

    def would_submit(self, prompt):
        return prompt[-30:] in self.input_line()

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
        self.wait_until_idle()
        self.say(f"{self.sigil}bus {words}")
        self.wait_until_idle()

    def arm(self):
        self.command("on")
        wait_until(lambda: self.info.will_wake, "the session to be armed")
        return self


class Claude(OtherSession):
    host, sigil = "claude", "/"
    headless, unasked = ("claude", "-p"), ("--allowedTools", "Bash")
    compacted, quit_command = "Compacted", "/exit"
    tool_prefix = "mcp__bus__"

    @staticmethod
    def with_a_veto(lab):
        hooks = {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": _VETO}]}]}
        return ["--settings", json.dumps({"hooks": hooks})], {}

    @staticmethod
    def writing(path):
        return Call("Write", file_path=str(path), content="new")

    @staticmethod
    def subagent(prompt):
        return Call("Agent", description="help", prompt=prompt, subagent_type="general-purpose")

    def is_ready(self):
        return " mode on" in (screen := self.screen()) and "esc to interrupt" not in screen

    def submit(self, prompt):
        time.sleep(0.1)  # An Enter that arrives with the text can be taken as part of a paste.
        super().submit(prompt)

    def _identify(self, request):
        return self.lab.agent(request.session_id).agent_id

    def _is_own(self, request):
        return request.session_id == self.info.session_id and not request.is_subagent


class Codex(OtherSession):
    host, sigil = "codex", "$"
    headless, unasked = ("codex", "exec", "--skip-git-repo-check"), ("--yolo",)
    compacted, waits_for_subagents = "compacted", False

    @staticmethod
    def with_a_veto(lab):
        hooks = f'hooks.UserPromptSubmit=[{{hooks=[{{type="command",command="{_VETO}"}}]}}]'
        return ["--dangerously-bypass-hook-trust", "-c", hooks], {}

    @staticmethod
    def writing(path):
        patch = f"*** Begin Patch\n*** Add File: {path}\n+new\n*** End Patch"
        return Shell(f"apply_patch <<'END'\n{patch}\nEND")

    @staticmethod
    def subagent(prompt):
        return Call("multi_agent_v1.spawn_agent", message=prompt)

    @staticmethod
    def risky(command):
        return Shell(command, sandbox_permissions="require_escalated", justification="outside")

    def accept_hooks(self):
        self.wait_for_screen("Hooks need review")
        is_chosen = lambda: "\u203a 2. Trust all" in self.screen()  # noqa: E731
        self.insist(lambda: self.press("Down"), is_chosen, "the choice to trust the hooks")
        self.answer("\u203a 2. Trust all", "Enter")

    def is_ready(self):
        return "mock default" in (screen := self.screen()) and "esc to interrupt" not in screen

    def input_line(self):
        if _RULE not in (screen := self.screen()):  # Older versions draw no box.
            return screen.rpartition("\n\u203a")[2]
        return "".join(screen.split(_RULE)[-2:-1])

    def _identify(self, request):
        return f"codex-{request.session_id}"

    def _is_own(self, request):
        return self._identify(request) == self.agent_id


class Gemini(OtherSession):
    host, sigil = "gemini", "/"
    headless, unasked = ("gemini", "-p"), ("--approval-mode", "yolo")
    compact_command, compacted = "/compress", "compressed from"
    vetoed = "failed for event BeforeAgent"

    @staticmethod
    def with_a_veto(lab):
        hooks = {"BeforeAgent": [{"hooks": [{"type": "command", "command": _VETO}]}]}
        file = lab.home / ".gemini/settings.json"  # It has no option for settings.
        file.write_text(json.dumps(json.loads(file.read_text()) | {"hooks": hooks}))
        return [], {}

    @staticmethod
    def writing(path):
        return Call("write_file", file_path=str(path), content="new")

    @staticmethod
    def subagent(prompt):
        return Call("invoke_agent", agent_name="generalist", prompt=prompt)

    @staticmethod
    def outage():
        return ApiError("not now", 408)  # In a terminal, it retries an overload for ever.

    def processes(self):
        return [psutil.Process(pid) for pid in {self.pid, self.info.pid}]

    def is_ready(self):
        title = self.lab.tmux("display-message", "-p", "-t", self.pane, "#{pane_title}")
        return "Ready" in title and re.search(r"\n [>*] ?", self.input_line())

    def input_line(self):
        """Its cursor wanders while it redraws. The box is what follows its last rule."""
        return self.screen().rpartition(_RULE)[2]

    def would_submit(self, prompt):
        """Enter takes the first suggestion, which lags behind a command's name."""
        box = self.input_line()
        if prompt.startswith("/") and " " not in prompt:
            return box.partition(f" {prompt}\n")[2].split()[:1] == [prompt[1:]]
        return prompt[-30:] in box

    def type_nudge(self):
        """As its monitor would. Returns why it did not."""
        with self.lab.api(self.agent_id) as bus:
            return tmux_keys.type_nudge(bus.me)

    def submit(self, prompt):
        time.sleep(0.1)  # For 40 ms after a paste, Enter adds a line.
        super().submit(prompt)

    def _identify(self, _):
        with self.lab.api() as bus:
            return next(agent.agent_id for agent in bus.agents() if agent.pane == self.pane)

    def _is_own(self, _):
        return True  # Its requests do not name their session.
