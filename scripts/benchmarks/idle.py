"""Idle sessions of the real Claude Code, side by side, each after one turn."""

import statistics
import time
from collections.abc import Iterator
from contextlib import suppress

import psutil

from scripts.benchmarks.figures import Figure
from scripts.benchmarks.seats import HCOM, MOD, PLAIN, Seat, seats
from scripts.benchmarks.timing import fresh_words, rounds
from tests.rig.home import Home

_EACH = 3
_SETTLE = 20  # Seconds for the host's work after a start to end.


def _cpu_seconds(seat: Seat) -> float:
    """Of the host and all around it, with the children that have ended."""
    total = 0.0
    for process in seat.processes():
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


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
        found = {product: {"cpu": [], "rss": [], "pss": []} for product in (PLAIN, MOD, HCOM)}
        for seat, cpu in zip(everyone, before, strict=True):
            found[seat.product]["cpu"].append((_cpu_seconds(seat) - cpu) * 60 / seconds)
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
        yield Figure(
            f"CPU: {product}", middle(product, "cpu"), "s/min", f"{each}, over {seconds} s"
        )
    ours, theirs = (middle(product, "cpu") - middle(PLAIN, "cpu") for product in (MOD, HCOM))
    assert theirs > 0, "the machine is too noisy to tell hcom from the plain host"
    detail = f"{ours:.3f} s/min against {theirs:.3f}"
    yield Figure("CPU added / hcom", ours / theirs, "x", detail, at_most=1 / 5)
    for kind, limit in (("rss", 1), ("pss", None)):
        ours, theirs = middle(MOD, kind), middle(HCOM, kind)
        name = f"Memory of its processes ({kind.upper()}) / hcom"
        yield Figure(name, ours / theirs, "x", f"{ours:.1f} MB against {theirs:.1f}", at_most=limit)
