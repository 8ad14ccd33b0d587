"""16 senders at once, each starting 100 processes one after another."""

import json
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import apsw

from scripts.benchmarks.figures import Figure
from scripts.benchmarks.peers import Broker, Hcom
from scripts.benchmarks.timing import fresh_words, interleave, rounds
from tests.support.home import Home

SENDERS = 16
STRETCHES = 4  # The rivals take turns, a quarter of the processes at a time.


class Crowd:
    def __init__(self, home: Home, sending: Callable[[str], tuple[str, ...]]) -> None:
        self.home, self.sending = home, sending
        self.sent: list[str] = []
        self.errors = 0

    def _one_sender(self, count: int) -> int:
        errors = 0
        for _ in range(count):
            self.sent.append(words := fresh_words())
            done = subprocess.run(self.sending(words), env=self.home.env, capture_output=True)
            errors += done.returncode != 0
        return errors

    def stretch(self, count: int) -> float:
        began = time.perf_counter()
        with ThreadPoolExecutor(SENDERS) as pool:
            self.errors += sum(pool.map(self._one_sender, [count] * SENDERS))
        return time.perf_counter() - began

    def lost_or_doubled(self, stored: list[str]) -> int:
        return len(set(self.sent) - set(stored)) + len(stored) - len(set(stored))


def measure(home: Home) -> Iterator[Figure]:
    home.register("reader")
    broker, hcom = Broker(home), Hcom(home)
    crowds = {
        "bus": Crowd(home, lambda words: ("bus", "send", "--to", "reader", words)),
        "simplebroker": Crowd(home, lambda words: (*broker.command, "write", "mail", words)),
        "hcom": Crowd(home, partial(hcom.sending, "bobby")),
    }
    each = rounds(100) // STRETCHES
    stretches = {name: partial(crowd.stretch, each) for name, crowd in crowds.items()}
    seconds = {n: sum(took) for n, took in interleave(stretches, STRETCHES, warm_up=0).items()}

    events = apsw.Connection(str(hcom.path)).execute("SELECT data FROM events WHERE type='message'")
    with broker.queue() as queue:
        stored = {
            "bus": [message.body for message in home.log()],
            "simplebroker": list(queue.read_generator()),
            "hcom": [json.loads(data)["text"] for (data,) in events],
        }
    for name, crowd in crowds.items():
        lost = crowd.lost_or_doubled(stored[name])
        detail = f"{crowd.errors} errors, {lost} lost or doubled, of {len(crowd.sent):,}"
        limit = 0 if name == "bus" else None
        yield Figure(f"{name}: errors and losses", crowd.errors + lost, "", detail, at_most=limit)
    for rival, limit in (("simplebroker", 1 / 4), ("hcom", None)):
        detail = f"{seconds['bus']:.1f} s against {seconds[rival]:.1f} s"
        yield Figure(f"Time / {rival}", seconds["bus"] / seconds[rival], "x", detail, at_most=limit)
