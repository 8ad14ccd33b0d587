"""Sessions of the real Claude Code that differ only in what is installed beside it."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager

import psutil

from scripts.benchmarks.peers import keep_hcom_from_updating
from scripts.benchmarks.timing import run
from tests.real_hosts.claude.test_mod import MODS_OFF
from tests.support.home import Home, wait_until
from tests.support.lab import Lab, Session
from tests.support.mock_model import MockModel, Request, tool

PLAIN, MOD, MONITOR, HCOM = "the plain host", "bus", "bus with mods off", "hcom"


class Seat:
    """One session, in a home and against a scripted model of its own."""

    def __init__(self, lab: Lab, product: str, after: "Seat | None" = None) -> None:
        """`after` is a seat that is in this lab already."""
        self.lab, self.product, self._taken = lab, product, after and after.name
        self.name = "second" if after else "first"
        if product == HCOM and not after:
            keep_hcom_from_updating(lab)
        elif product != PLAIN and not after:
            lab.configure("[budget]\nturns = 1000")
            lab.bus("install", "claude", "--always-wake")
        launch = {HCOM: ("hcom", "claude"), MONITOR: ("claude", *MODS_OFF)}.get(product, ["claude"])
        launch = [*launch, "--name", self.name] if after and product == PLAIN else launch
        window = ("new-window", "-dP", "-F", "#{pane_id} #{pane_pid}", "-c", lab.project)
        pane, pid = lab.tmux(*window, "env", f"PATH={lab.env['PATH']}", *launch).split()
        self.session = Session(lab, pane, int(pid))
        self.session.wait_for_screen(" mode on")
        self.wait_until_idle()

    def __str__(self) -> str:
        return self.product

    @property
    def model(self) -> MockModel:
        return self.lab.model

    def _hcom_agent(self) -> dict:
        listed = json.loads(self.lab.run("hcom", "list", "--json").stdout)
        others = (agent for agent in listed if agent["name"] != self._taken)
        return next((agent for agent in listed if agent["name"] == self.name), next(others, {}))

    def neighbour(self) -> "Seat":
        """Starts a second session, which this one can write to."""
        return Seat(self.lab, self.product, after=self)

    def _is_working(self) -> bool:
        return "esc to interrupt" in self.session.screen()

    def _is_idle(self) -> bool:
        if self._is_working():
            return False
        if self.product == HCOM:
            agent = self._hcom_agent()
            self.name = agent.get("name")
            return agent.get("status") == "listening" and agent["hooks_bound"]
        if self.product != PLAIN:
            agent = self.session.listed()
            self.name = agent and agent.name
            path = "mod" if self.product == MOD else "monitor"
            return bool(agent) and (agent.activity, agent.wake) == ("idle", path)
        return True

    def wait_until_idle(self) -> None:
        wait_until(self._is_idle, f"{self.product} to be idle", 60)

    def send(self, words: str) -> float:
        """Returns the time at which the command was launched."""
        hcom = ("hcom", "send", "--from", "human", f"@{self.name}", "--")
        argv = hcom if self.product == HCOM else ("bus", "send", "--to", self.name)
        launched_at = time.time()
        run(self.lab, *argv, words)
        return launched_at

    def request(self, words: str, since: float = 0) -> Request:
        return self.model.wait_for_request(lambda r: words in r.new_text, since=since)

    def turns(self, since: float = 0) -> list[Request]:
        return [each for each in self.model.requests if each.is_turn and each.at >= since]

    def run_a_command(self, prompt: str, wait: Callable[[], object]) -> None:
        """Has the model answer that prompt with a command, once the wait is over."""
        self.lab.when(prompt, lambda _: wait() and [tool("Bash", command="ls")])

    def say(self, prompt: str) -> Request:
        since = time.time()
        self.session.type(prompt)
        return self.request(prompt, since)

    def processes(self) -> list[psutil.Process]:
        first = psutil.Process(self.session.pid)
        return [first, *first.children(recursive=True)]


@contextmanager
def seats(home: Home, *products: str) -> Iterator[list[Seat]]:
    with ExitStack() as stack:
        roots = [home.root / f"{number:02}" for number in range(len(products))]
        labs = [stack.enter_context(closing(Lab(root))) for root in roots]
        yield [Seat(lab, product) for lab, product in zip(labs, products, strict=True)]
        assert not any(lab.errors() for lab in labs)
