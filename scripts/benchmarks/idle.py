"""Idle sessions of the real Claude Code, side by side, from 65 s after their one turn."""

import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import psutil

from scripts.benchmarks.figures import Figure
from scripts.benchmarks.seats import HCOM, MOD, PLAIN, Seat, seats
from scripts.benchmarks.timing import fresh_words, rounds
from tests.rig.home import Home

_EACH = 3
_SETTLE = 65  # Seconds. The host does one-off work until its idle notice, a minute after a turn.


def _cpu_seconds(seat: Seat) -> tuple[float, float]:
    """Of all the session's processes, with those that have ended; and of the host alone."""
    total = host = 0.0
    for process in seat.processes():
        with suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            total += sum(times[:4])
            host += times.user + times.system if process.name() == "claude" else 0
    return total, host


def _memory(seat: Seat, kind: str) -> float:
    """The megabytes of every process but the host."""
    others = [process for process in seat.processes() if process.name() != "claude"]
    return sum(getattr(process.memory_full_info(), kind) for process in others) / 1e6


def measure(home: Home) -> Iterator[Figure]:
    seconds = rounds(120)
    with seats(home, *[PLAIN, MOD, HCOM] * _EACH) as everyone:
        for seat in everyone:
            seat.say("hello")
            seat.wait_until_idle()
        time.sleep(_SETTLE)
        before = [_cpu_seconds(seat) for seat in everyone]
        time.sleep(seconds)
        found = {product: defaultdict(list) for product in (PLAIN, MOD, HCOM)}
        for seat, start in zip(everyone, before, strict=True):
            for kind, old, new in zip(("cpu", "host"), start, _cpu_seconds(seat), strict=True):
                found[seat.product][kind].append((new - old) * 60 / seconds)
            for kind in ("rss", "pss"):
                found[seat.product][kind].append(_memory(seat, kind))
        for seat in everyone:
            if seat.product != PLAIN:  # It was listening all along.
                seat.send(words := fresh_words())
                seat.request(words)

    def middle(product: str, kind: str) -> float:
        return statistics.median(found[product][kind])

    for product in found:
        each = ", ".join(f"{cpu:.2f}" for cpu in found[product]["cpu"])
        detail = f"{each}, over {seconds} s; the host's own share is {middle(product, 'host'):.2f}"
        yield Figure(f"CPU: {product}", middle(product, "cpu"), "s/min", detail)
    ours, theirs = (middle(product, "cpu") - middle(PLAIN, "cpu") for product in (MOD, HCOM))
    assert theirs > 0, "the machine is too noisy to tell hcom from the plain host"
    detail = f"{ours:.3f} s/min against {theirs:.3f}"
    yield Figure("CPU added / hcom", ours / theirs, "x", detail, at_most=1 / 5)
    for kind, limit in (("rss", 1), ("pss", None)):
        ours, theirs = middle(MOD, kind), middle(HCOM, kind)
        name = f"Memory of its processes ({kind.upper()}) / hcom"
        yield Figure(name, ours / theirs, "x", f"{ours:.1f} MB against {theirs:.1f}", at_most=limit)
