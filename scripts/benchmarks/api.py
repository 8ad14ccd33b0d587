"""The Python API beside simplebroker's, both with one connection and synchronous=FULL."""

import time
from collections.abc import Callable, Iterator

from bus import Bus, Draft
from scripts.benchmarks.figures import Figure, median
from scripts.benchmarks.peers import Broker
from scripts.benchmarks.timing import fresh_words, interleave, rounds
from tests.support.home import Home

COUNT = 1000
BODIES = [fresh_words() for _ in range(COUNT)]


def _timed(work: Callable[[], object]) -> tuple[float, object]:
    began = time.perf_counter()
    result = work()
    return (time.perf_counter() - began) * 1000, result


class Ours:
    def __init__(self, bus: Bus) -> None:
        self.bus = bus
        assert bus.store.connection.pragma("synchronous") == 2

    def _fill(self) -> None:
        self.bus.post_many(Draft(queue="work", body=body) for body in BODIES)

    def _check_sent(self) -> None:
        with Bus(self.bus.path, me="reader") as reader:
            assert [message.body for message in reader.inbox(limit=COUNT)] == BODIES

    def _check_done(self, jobs: list) -> None:
        stored = self.bus.stored(job.id for job in jobs)
        assert [(job.body, job.status) for job in stored] == [(body, "done") for body in BODIES]

    def send(self) -> float:
        took, _ = _timed(lambda: [self.bus.send("reader", body) for body in BODIES])
        self._check_sent()
        return took

    def send_batch(self) -> float:
        took, _ = _timed(lambda: self.bus.post_many(Draft(to="reader", body=b) for b in BODIES))
        self._check_sent()
        return took

    def claim_and_ack(self) -> tuple[float, float]:
        self._fill()
        claiming, acking, jobs = 0.0, 0.0, []
        for _ in BODIES:
            took, claimed = _timed(lambda: self.bus.claim("work"))
            claiming, jobs = claiming + took, [*jobs, *claimed]
            acking += _timed(lambda claimed=claimed: self.bus.ack(*claimed))[0]
        self._check_done(jobs)
        return claiming, acking

    def claim_and_ack_batch(self) -> float:
        self._fill()
        claiming, jobs = _timed(lambda: self.bus.claim("work", limit=COUNT))
        acking, _ = _timed(lambda: self.bus.ack(*jobs))
        self._check_done(jobs)
        return claiming + acking


class Theirs:
    def __init__(self, queue, held) -> None:
        self.queue, self.held = queue, held

    def _fill(self) -> float:
        return _timed(lambda: [self.queue.write(body) for body in BODIES])[0]

    def write_and_read(self) -> tuple[float, float]:
        writing = self._fill()
        reading, bodies = _timed(lambda: [self.queue.read_one() for _ in BODIES])
        assert bodies == BODIES
        return writing, reading

    def move_and_delete(self) -> float:
        """Its way to keep a message until the work is done, since `read` forgets it at once."""

        def work() -> str:
            body, stamp = self.queue.move_one(self.held.name, with_timestamps=True)
            assert self.held.delete(message_id=stamp)
            return body

        self._fill()
        took, bodies = _timed(lambda: [work() for _ in BODIES])
        assert bodies == BODIES
        return took


def measure(home: Home) -> Iterator[Figure]:
    home.register("worker", "reader")
    broker = Broker(home)
    with home.api("worker") as bus, broker.queue() as queue, broker.queue("held") as held:
        ours, theirs = Ours(bus), Theirs(queue, held)
        trials = {
            "`send`": ours.send,
            "`claim`": lambda: ours.claim_and_ack()[0],
            "`ack`": lambda: ours.claim_and_ack()[1],
            "`claim` and `ack`": lambda: sum(ours.claim_and_ack()),
            f"`post_many` of {COUNT:,}": ours.send_batch,
            f"`claim` and `ack` of {COUNT:,} at once": ours.claim_and_ack_batch,
            "`write`": lambda: theirs.write_and_read()[0],
            "`read_one`": lambda: theirs.write_and_read()[1],
            "`move_one` and `delete`": theirs.move_and_delete,
        }
        took = interleave(trials, rounds(7), warm_up=1)
    rate = {name: COUNT * 1000 / median(samples) for name, samples in took.items()}
    for name, rival, at_least in (
        ("`send`", "`write`", 1),
        ("`claim`", "`read_one`", 1),
        ("`ack`", "`read_one`", 1),
        ("`claim` and `ack`", "`move_one` and `delete`", 1),
        (f"`post_many` of {COUNT:,}", "`write`", 10),
        (f"`claim` and `ack` of {COUNT:,} at once", "`move_one` and `delete`", 10),
        (f"`claim` and `ack` of {COUNT:,} at once", "`read_one`", 10),
    ):
        slowest = COUNT * 1000 / max(took[name])
        detail = f"{rate[name]:,.0f}/s (worst round {slowest:,.0f}) against {rate[rival]:,.0f}/s"
        label = f"Rate of {name} / simplebroker's {rival}"
        yield Figure(label, rate[name] / rate[rival], "x", detail, at_least=at_least)
