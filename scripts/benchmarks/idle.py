"""Idle sessions of the real Claude Code, side by side, from 65 s after their one turn. The
CPU of those first 65 s is stated apart. PSS divides shared pages among three sessions of a kind."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import psutil

from scripts.benchmarks.figures import Figure, median
from scripts.benchmarks.seats import HCOM, MOD, PLAIN, Seat, seats
from scripts.benchmarks.timing import fresh_words, rounds
from tests.support.home import Home

_EACH = 3
_TOO_NOISY = "the machine is too noisy to tell hcom from the plain host"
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


def _memory(seat: Seat) -> dict[str, float]:
    """The megabytes of every process but the host, and of the host, in which a mod runs."""
    found: dict[str, float] = defaultdict(float)
    for process in seat.processes():
        with suppress(psutil.NoSuchProcess):  # hcom starts short-lived ones while idle.
            whose = "host " if process.name() == "claude" else ""
            memory = process.memory_full_info()
            found[f"{whose}rss"] += memory.rss / 1e6
            found[f"{whose}pss"] += memory.pss / 1e6
    assert found["host rss"], "the host is not among the session's processes"
    return found


def measure(home: Home) -> Iterator[Figure]:
    seconds = rounds(120)
    with seats(home, *[PLAIN, MOD, HCOM] * _EACH) as everyone:
        early = defaultdict(list)
        went_idle = []
        for seat in everyone:
            seat.say("hello")
            seat.wait_until_idle()
            went_idle.append((time.monotonic(), _cpu_seconds(seat)[0]))
        for seat, (at, used) in zip(everyone, went_idle, strict=True):
            time.sleep(max(0, at + _SETTLE - time.monotonic()))
            early[seat.product].append(_cpu_seconds(seat)[0] - used)
        before = [_cpu_seconds(seat) for seat in everyone]
        time.sleep(seconds)
        found = {product: defaultdict(list) for product in (PLAIN, MOD, HCOM)}
        for seat, start in zip(everyone, before, strict=True):
            for kind, old, new in zip(("cpu", "host"), start, _cpu_seconds(seat), strict=True):
                found[seat.product][kind].append((new - old) * 60 / seconds)
        for seat in everyone:
            for kind, megabytes in _memory(seat).items():
                found[seat.product][kind].append(megabytes)
        for seat in everyone:
            if seat.product != PLAIN:  # It was listening all along.
                seat.send(words := fresh_words())
                seat.request(words)

    def middle(product: str, kind: str) -> float:
        return median(found[product][kind])

    for product in found:
        each = ", ".join(f"{cpu:.2f}" for cpu in found[product]["cpu"])
        detail = f"{each}, over {seconds} s; the host's own share is {middle(product, 'host'):.2f}"
        yield Figure(f"CPU: {product}", middle(product, "cpu"), "s/min", detail)
    ours, theirs = (middle(product, "cpu") - middle(PLAIN, "cpu") for product in (MOD, HCOM))
    assert theirs > 0, _TOO_NOISY
    detail = f"{ours:.3f} s/min against {theirs:.3f}"
    yield Figure("CPU added / hcom", ours / theirs, "x", detail, at_most=1 / 5)
    for product, used in early.items():
        each = ", ".join(f"{cpu:.2f}" for cpu in used)
        yield Figure(f"CPU in the first {_SETTLE} s: {product}", median(used), "s", each)
    ours, theirs = (median(early[product]) - median(early[PLAIN]) for product in (MOD, HCOM))
    assert theirs > 0, _TOO_NOISY
    detail = f"{ours:.2f} s against {theirs:.2f}"
    yield Figure(f"CPU added in the first {_SETTLE} s / hcom", ours / theirs, "x", detail)
    for product in found:
        each = ", ".join(f"{rss:.0f}" for rss in found[product]["host rss"])
        yield Figure(f"RSS of the host itself: {product}", middle(product, "host rss"), "MB", each)
    for kind, limit in (("rss", None), ("pss", 1)):
        ours, theirs = middle(MOD, kind), middle(HCOM, kind)
        name = f"Memory of its processes ({kind.upper()}) / hcom"
        yield Figure(name, ours / theirs, "x", f"{ours:.1f} MB against {theirs:.1f}", at_most=limit)
