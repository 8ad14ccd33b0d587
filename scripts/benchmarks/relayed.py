"""On the real Pi and OpenCode, in tmux, against a scripted model on loopback."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial

from scripts.benchmarks.figures import Figure
from scripts.benchmarks.host import burst, requests_for_one, wake
from scripts.benchmarks.peers import keep_hcom_from_updating
from scripts.benchmarks.seats import HCOM, MOD, Seat
from scripts.benchmarks.timing import duration, fresh_words, interleave, ratio, rounds
from tests.support.home import Home
from tests.support.hosts.lab import MixedLab
from tests.support.hosts.model import Shell
from tests.support.mock_model import MockModel

_TITLES = {"pi": "Pi", "opencode": "OpenCode"}


class RelayedSeat(Seat):
    def __init__(self, lab: MixedLab, product: str, host: str) -> None:
        self.lab, self.product, self.host = lab, product, host
        self.name = self._taken = None
        if product == HCOM:
            keep_hcom_from_updating(lab)
        else:
            lab.configure("[budget]\nturns = 1000")
            lab.bus("install", host, "--always-wake")
        variables = (f"{name}={value}" for name, value in lab.env.items())
        launch = ("hcom", host) if product == HCOM else (host,)
        window = ("new-window", "-dP", "-F", "#{pane_id} #{pane_pid}", "-c", lab.project)
        pane, pid = lab.tmux(*window, "env", *variables, *launch).split()
        self.session = lab.drivers[host](lab, pane, int(pid))
        if product == HCOM:
            self.say(fresh_words())
        else:
            self.session.greet()
        self.wait_until_idle()

    def __str__(self) -> str:
        return f"{self.product} on {_TITLES[self.host]}"

    @property
    def model(self) -> MockModel:
        return self.lab.models[self.host]

    def _is_working(self) -> bool:
        return not self.session.is_ready()

    def run_a_command(self, prompt: str, wait: Callable[[], object]) -> None:
        self.model.when(prompt, lambda _: wait() and Shell("ls"))


def _on(host: str, home: Home) -> Iterator[Figure]:
    with ExitStack() as stack:
        labs = [stack.enter_context(closing(MixedLab(home.root / f"{host}{n}"))) for n in (0, 1)]
        everyone = [RelayedSeat(labs[0], MOD, host), RelayedSeat(labs[1], HCOM, host)]
        launches: dict[str, list[float]] = defaultdict(list)
        trials = {seat.product: partial(wake, seat, launches[seat.product]) for seat in everyone}
        took = interleave(trials, rounds(25))
        for seat in everyone:
            name = f"Launch of `send` to the request with the body: {seat}"
            yield duration(name, took[seat.product])
        yield ratio(f"That on {_TITLES[host]}, bus / hcom", took[MOD], took[HCOM], 1)
        yield from requests_for_one(everyone, launches)
        yield from map(burst, everyone)
        assert not labs[0].errors()


def measure(home: Home) -> Iterator[Figure]:
    for host in _TITLES:
        yield from _on(host, home)
