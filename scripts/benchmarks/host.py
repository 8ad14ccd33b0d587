"""On the real Claude Code, in tmux, against a scripted model on loopback."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

from scripts.benchmarks.figures import Figure, median
from scripts.benchmarks.seats import HCOM, MOD, MONITOR, PLAIN, Seat, seats
from scripts.benchmarks.timing import duration, fresh_words, interleave, ratio, rounds, spread
from tests.support.home import Home
from tests.support.mock_model import tool

BURST = 50
_CALLS_IN_A_TURN = 10
_CALM = 0.7  # Seconds for a finished turn's drawing to end.
_STALE = 3  # Seconds in which a stale nudge would come.


def _rest(seat: Seat) -> None:
    seat.wait_until_idle()
    time.sleep(_CALM)


def _tool_calls(seat: Seat, name: str) -> list[float]:
    """The milliseconds between the requests of one turn, with one tool call between each two."""
    prompt, last_words = fresh_words(), fresh_words()
    calls = []
    for number in range(_CALLS_IN_A_TURN):
        file = seat.lab.project / f"{prompt[-8:]}-{number}.txt"
        file.write_text(last_words if number == 0 else "Some words.")
        arguments = {"file_path": str(file)} if name == "Read" else {"command": f"cat {file.name}"}
        calls.append([tool(name, **arguments)])
    seat.lab.when("", lambda _: calls.pop() if calls else None)
    since = seat.say(prompt).at
    seat.request(last_words, since)
    seat.lab.rules.clear()
    seat.wait_until_idle()
    requests = seat.lab.turns(since)
    assert sum("Some words." in request.new_text for request in requests) == _CALLS_IN_A_TURN - 1
    return [(later.at - earlier.at) * 1000 for earlier, later in pairwise(requests)]


def _added_to_a_tool_call(home: Home) -> Iterator[Figure]:
    with seats(home, PLAIN, MOD, HCOM) as everyone:
        for name in ("Read", "Bash"):
            trials = {seat.product: partial(_tool_calls, seat, name) for seat in everyone}
            turns = interleave(trials, rounds(20), warm_up=1)
            gaps = {product: [gap for turn in turns[product] for gap in turn] for product in turns}
            for product in (MOD, HCOM):
                added = median(gaps[product]) - median(gaps[PLAIN])
                detail = f"{spread(gaps[product])} against {spread(gaps[PLAIN])} on {PLAIN}"
                yield Figure(f"Added to a {name} call by {product}", added, "ms", detail)


def _wake(seat: Seat, launches: list[float]) -> float:
    launched_at = seat.send(words := fresh_words())
    took = (seat.request(words, launched_at).at - launched_at) * 1000
    _rest(seat)
    launches.append(launched_at)
    return took


def _requests_for_each(seat: Seat, launches: list[float]) -> list[int]:
    """Up to the next launch, so that no late second nudge falls between two counts."""
    times = [request.at for request in seat.lab.turns()]
    spans = pairwise([*launches, time.time()])
    return [sum(start <= at < end for at in times) for start, end in spans]


def _burst(seat: Seat) -> Figure:
    """The model is slow to ask for a tool, and the burst is sent meanwhile."""
    prompt, release = fresh_words(), threading.Event()
    seat.lab.when(prompt, lambda _: release.wait(120) and [tool("Bash", command="ls")])
    seat.say(prompt)
    bodies = [fresh_words() for _ in range(BURST)]
    since = min(seat.send(body) for body in bodies)
    release.set()
    seat.request("", since)
    _rest(seat)
    time.sleep(_STALE)
    requests = seat.lab.turns(since)
    seen = sum(body in requests[-1].all_text for body in bodies)
    assert seen == BURST or seat.product == HCOM
    name = f"Model requests for a burst of {BURST} to a busy agent: {seat.product}"
    limit = None if seat.product == HCOM else 1
    return Figure(name, len(requests), "", f"{seen} of them reached the model", at_most=limit)


def measure(home: Home) -> Iterator[Figure]:
    with seats(home, MOD, MONITOR, HCOM) as everyone:
        launches: dict[str, list[float]] = defaultdict(list)
        trials = {seat.product: partial(_wake, seat, launches[seat.product]) for seat in everyone}
        took = interleave(trials, rounds(25))
        for product in took:
            yield duration(
                f"Launch of `send` to the request with the body: {product}", took[product]
            )
        yield ratio("That, by the mod / by the plugin's monitor", took[MOD], took[MONITOR], 1 / 3)
        yield ratio("That, by the mod / hcom", took[MOD], took[HCOM], 1.25)
        time.sleep(_STALE)
        for seat in everyone:
            product, counts = seat.product, _requests_for_each(seat, launches[seat.product])
            name = f"Model requests for one message to an idle agent: {product}"
            limit = None if product == HCOM else 1
            yield Figure(name, max(counts), "", f"the most in {len(counts)}", at_most=limit)
        yield from map(_burst, everyone)
    yield from _added_to_a_tool_call(Home(home.root / "tools"))
