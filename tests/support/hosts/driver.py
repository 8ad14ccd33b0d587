"""What the tests do with a session, whichever host it is of."""

import json
import time
from dataclasses import dataclass

import psutil

from tests.support.home import wait_until
from tests.support.hosts.model import Shell
from tests.support.lab import Session
from tests.support.mock_model import ApiError

RULE = "\u2500" * 40 + "\n"
VETO = "if grep -q forbidden; then echo vet'oed' >&2; exit 2; fi"


def write(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))


@dataclass
class Driver(Session):
    """A session of a real host, in a pane of the lab.

    A subclass gives its `host`; `set_up`, which configures it and returns its scripted model;
    `is_ready` and `input_line`, which read its screen; `writing`, a call that makes a file;
    `headless`, the command that takes one prompt; `compacted`, what its screen shows after a
    compaction; and whatever below differs for it.
    """

    agent_id: str | None = None

    sigil = "/"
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

    def wait_for_veto(self):
        self.wait_for_screen(self.vetoed)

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

    def _identify(self, _):
        with self.lab.api() as bus:
            return next(agent.agent_id for agent in bus.agents() if agent.pane == self.pane)

    def _is_own(self, _):
        return True  # Most hosts' requests do not name their session.
