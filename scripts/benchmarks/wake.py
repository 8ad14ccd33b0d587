"""From a send to the line that a waiting process prints. bus's clock starts before the API call;
hcom's starts at the time in its own row, just before it commits."""

import sys
import time
from collections.abc import Iterator
from datetime import datetime
from subprocess import DEVNULL, PIPE

import apsw

from scripts.benchmarks.figures import Figure, percentile
from scripts.benchmarks.peers import Hcom
from scripts.benchmarks.timing import fresh_words, interleave, rounds
from tests.support.home import Home, wait_until

_FALL_ASLEEP = 0.05  # Seconds that a waiter gets, after it has begun to listen.

# A process of its own, like hcom's sender, so that this one only waits for the line.
_SENDER = """
import sys, time, bus
with bus.Bus(me="peer") as sender:
    for line in sys.stdin:
        to, words = line.strip().split(" ", 1)
        began = time.time()
        sender.send(to, words)
        time.sleep(0.02)  # Its report must not compete with the waiter.
        print(began, flush=True)
"""


def _printed_at(waiter, words: str) -> float:
    for line in waiter.stdout:
        if words in line:
            return time.time()
    raise AssertionError(f"{waiter.args} ended without printing the message")


class Ours:
    def __init__(self, home: Home) -> None:
        self.home = home
        home.register("peer", "nudged", "reader")
        self.sender = home.spawn(sys.executable, "-I", "-c", _SENDER, stdin=PIPE, stdout=PIPE)
        self.monitor = home.spawn("bus", "monitor", "--me", "nudged", stdout=PIPE)

    def _wake(self, waiter, name: str) -> float:
        with self.home.api(name) as bus:
            wait_until(lambda: bus.store.signals.listeners(bus.me.agent_id), "a listener")
            time.sleep(_FALL_ASLEEP)
            print(name, words := fresh_words(), file=self.sender.stdin, flush=True)
            return (_printed_at(waiter, words) - float(self.sender.stdout.readline())) * 1000

    def to_monitor(self) -> float:
        took = self._wake(self.monitor, "nudged")
        with self.home.api("nudged") as bus:
            assert len(bus.inbox()) == 1
        return took

    def to_inbox(self) -> float:
        with self.home.spawn("bus", "inbox", "--me", "reader", "--timeout", 30, stdout=PIPE) as one:
            took = self._wake(one, "reader")
            one.stdout.read()
        return took


def _hcom(hcom: Hcom) -> float:
    listen = ("hcom", "listen", "--name", "bobby", "--timeout", 30)
    with hcom.home.spawn(*listen, stdout=PIPE, stderr=PIPE) as waiter:
        assert "Listening" in waiter.stderr.readline()
        time.sleep(_FALL_ASLEEP)
        sender = hcom.home.spawn(*hcom.sending("bobby", words := fresh_words()), stdout=DEVNULL)
        printed_at = _printed_at(waiter, words)
        waiter.stdout.read()
        assert sender.wait() == 0
    row = "SELECT timestamp FROM events WHERE type = 'message' AND data ->> 'text' = ?"
    committing_at = apsw.Connection(str(hcom.path)).execute(row, [words]).get
    return (printed_at - datetime.fromisoformat(committing_at).timestamp()) * 1000


def measure(home: Home) -> Iterator[Figure]:
    ours, hcom = Ours(home), Hcom(home)
    waiters = {"`bus monitor`": ours.to_monitor, "`bus inbox --wait`": ours.to_inbox}
    took = interleave(waiters | {"hcom": lambda: _hcom(hcom)}, rounds(200))
    for name in waiters:
        for rank in (50, 99):
            mine, theirs = percentile(took[name], rank), percentile(took["hcom"], rank)
            detail = f"{mine:.2f} ms against {theirs:.2f} ms, n={len(took[name])}"
            yield Figure(f"To {name}, p{rank} / hcom", mine / theirs, "x", detail, at_most=1)
