"""Mail between two buses, through their links and a real nats-server, all on loopback.
Then the commands that return, from launch to exit."""

import json
import shutil
import sys
import time
from collections.abc import Iterator
from functools import partial

import psutil

from bus import Draft
from bus.link import peers, protocol
from bus.system import clock
from scripts.benchmarks.figures import Figure, median, percentile
from scripts.benchmarks.peers import bare_python
from scripts.benchmarks.timing import interleave, ratio, rounds, run
from tests.link.rig import Fleet
from tests.link.shuttle import End, meet
from tests.support.home import Home, wait_until

ROUNDS = 200
FLOOD = 20_000
SINGLES = 2_000
BODY = "x" * 200

_WAITER = """
from bus import Bus
with Bus(me="bob") as bus:
    print("ready", flush=True)
    while True:
        with bus.read(wait=True) as reading:
            for message in reading.messages:
                print(message.body, flush=True)
"""


def measure(home: Home) -> Iterator[Figure]:
    yield from _carrying(home)
    yield from _commands(home, "small", machines=1, agents=2, backlog=10, count=rounds(15))
    yield from _commands(home, "large", machines=50, agents=200, backlog=100_000, count=3)


def _carrying(home: Home) -> Iterator[Figure]:
    fleet = Fleet(home)
    try:
        fleet.server.start()
        laptop, box = fleet.link(fleet.machine("laptop"), fleet.machine("box", "bob", "reader"))
        with laptop.api() as bus:
            yield _latency("link: send to the remote waiter's line", bus, box, at_most=20)
            yield from _single_sends(fleet, laptop, box)
            rate, lag = _crossing(bus.post_many, FLOOD, box, "reader")
            note = f"{FLOOD:,}, the last {lag:,.0f} ms after its send"
            yield Figure("link: messages sent as one batch", rate, "per s", note, at_least=2000)
            laptop.until_drained()
            unread = box.agent("reader").unread
            name = f"link: send to the waiter's line, with {unread:,} others unread"
            yield _latency(name, bus, box)
        memory = max(psutil.Process(m.process.pid).memory_info().rss for m in (laptop, box))
        yield Figure("link: memory after all that", memory / 2**20, "MiB")
    finally:
        fleet.close()


def _latency(name, bus, box, **target) -> Figure:
    """From before the send's commit until another process has printed the body."""
    waiter = box.lines(sys.executable, "-c", _WAITER)
    waiter.next()
    samples = []
    for number in range(ROUNDS):
        time.sleep(0.03)  # Each message meets idle links.
        began = time.perf_counter()
        bus.send("bob@box", str(number))
        if (line := waiter.next()) != f"{number}\n":
            raise RuntimeError(f"the waiter printed {line!r} for message {number}")
        samples.append((time.perf_counter() - began) * 1000)
    wait_until(lambda: box.log(limit=1)[0].status == "done", "the last to count as read")
    waiter.process.kill()
    return Figure(name, median(samples), "ms", f"p99 {percentile(samples, 99):.1f} ms", **target)


def _single_sends(fleet, laptop, box) -> Iterator[Figure]:
    """Each send is its own commit, so the same sender is also timed with no link at all."""
    alone = fleet.machine("alone", "reader")
    lags = []

    def one_by_one(bus, drafts):
        for draft in drafts:
            bus.post(draft)

    def unlinked() -> float:
        with alone.api() as bus:
            began = time.perf_counter()
            one_by_one(bus, _drafts("reader", SINGLES))
            return SINGLES / (time.perf_counter() - began)

    def linked(synchronous: str) -> float:
        with laptop.api() as bus:
            bus.store.connection.pragma("synchronous", synchronous)
            rate, lag = _crossing(partial(one_by_one, bus), SINGLES, box, "reader")
        if synchronous == "full":
            lags.append(lag)
        laptop.until_drained()
        return rate

    trials = {"alone": unlinked, **{how: partial(linked, how) for how in ("full", "off")}}
    rates = interleave(trials, rounds(5), warm_up=0)

    def figure(name, key, note="", **target):
        spread = f"{min(rates[key]):,.0f} to {max(rates[key]):,.0f} in runs of {SINGLES:,}{note}"
        return Figure(f"link: {name}", median(rates[key]), "per s", spread, **target)

    note = f"; the last {median(lags):,.0f} ms after its send"
    yield figure("messages sent one by one", "full", note, at_least=2000)
    yield figure("that sender's own rate, with no link", "alone")
    yield figure("one by one from a sender that does not sync, so the links still do", "off")


def _drafts(to: str, count: int) -> list[Draft]:
    return [Draft(to=to, body=f"{number} {BODY}") for number in range(count)]


def _crossing(send, count, box, reader) -> tuple[float, float]:
    """The rate from the first send to the last commit on the other bus, and that one's lag."""
    drafts = _drafts(f"{reader}@box", count)
    with box.api(reader) as there:
        after, expected = there.last_id(), there.unread() + count
        began = time.perf_counter()
        send(drafts)
        sent = time.perf_counter()
        wait_until(lambda: there.unread() >= expected, "all of the mail", 120)
        ended = time.perf_counter()
    if [m.body for m in box.log(after=after)] != [draft.body for draft in drafts]:
        raise RuntimeError("what arrived is not what was sent")
    return count / (ended - began), (ended - sent) * 1000


def _commands(home, size, *, machines, agents, backlog, count) -> Iterator[Figure]:
    """The backlog is all for one machine, half of it packed and half not."""
    laptop, box = (End(home.root / f"{size}-{name}", name) for name in ("laptop", "box"))
    meet(laptop, box)
    roster = [(f"agent-{number}", "team") for number in range(agents)]
    said = protocol.Presence(version=1, life=box.database_id, marks={}, roster=roster)
    for name in ["box", *(f"box-{number}" for number in range(1, machines))]:
        peers.Peers(laptop.store).hear(name, said, clock.now())
    laptop["human"].post_many(_drafts("agent-0@box", backlog // 2))
    laptop.payloads(box)
    laptop["human"].post_many(_drafts("agent-0@box", backlog // 2))
    laptop.close(), box.close()
    saved = shutil.copy(laptop.db, laptop.root / "saved.db")

    def command(shown: str, *argv: str) -> float:
        took, output = run(laptop, "bus", "link", *argv)
        assert shown in output, output
        if argv[0] == "forget":
            assert len(json.loads(output)["failed"]) == backlog
            shutil.copy(saved, laptop.db)
        return took

    trials = {
        "status": partial(command, f'"in_transit":{backlog // 2}', "status"),
        "status --text": partial(command, f"{backlog // 2:,} unsent", "status", "--text"),
        "forget": partial(command, "failed", "forget", "box"),
    }
    took = interleave({"bare": partial(bare_python, home)} | trials, count, warm_up=1)
    state = f"{machines * agents:,} remote agents, {backlog:,} waiting"
    for name in trials:
        # `forget` has to end each message, so only its small run has a target.
        target = None if name == "forget" and size == "large" else 15
        yield ratio(f"`link {name}` with {state} / bare Python", took[name], took["bare"], target)
