"""Mail between two buses, through their links and a real nats-server, all on loopback."""

import sys
import time
from collections.abc import Iterator

import psutil

from bus import Draft
from scripts.benchmarks.figures import Figure, median, percentile
from tests.link.rig import Fleet
from tests.rig.home import Home, wait_until

ROUNDS = 200
FLOOD = 20_000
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
    fleet = Fleet(home)
    try:
        fleet.server.start()
        laptop, box = fleet.link(fleet.machine("laptop"), fleet.machine("box", "bob", "a", "b"))
        with laptop.api() as bus:
            yield _latency("link: send to the remote waiter's line", bus, box, at_most=20)

            def one_by_one(drafts):
                return [bus.post(draft) for draft in drafts[: FLOOD // 2]]

            yield _rate("link: messages sent one by one", box, "a", one_by_one)
            yield _rate("link: messages sent as one batch", box, "b", bus.post_many, at_least=2000)
            laptop.until_drained()
            name = f"link: send to the waiter's line, with {FLOOD * 3 // 2:,} others unread"
            yield _latency(name, bus, box)
        memory = max(psutil.Process(m.process.pid).memory_info().rss for m in (laptop, box))
        yield Figure("link: memory after all that", memory / 2**20, "MiB")
    finally:
        fleet.close()
        fleet.server.kill()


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


def _rate(name, box, reader, send, **target) -> Figure:
    """From before the first send until the last message is committed on the other bus."""
    drafts = [Draft(to=f"{reader}@box", body=f"{number} {BODY}") for number in range(FLOOD)]
    with box.api(reader) as there:
        began = time.perf_counter()
        count = len(send(drafts))
        sending = time.perf_counter() - began
        wait_until(lambda: there.unread() >= count, "all of the mail", 120)
        seconds = time.perf_counter() - began
    if [m.body for m in box.log(agent=reader)] != [draft.body for draft in drafts[:count]]:
        raise RuntimeError("what arrived is not what was sent")
    note = f"{count:,} in {seconds:.1f} s, the last {seconds - sending:.2f} s after its send"
    return Figure(name, count / seconds, "per s", note, **target)
