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
from tests.support.mock_model import Json, Request, tool

BURST = 50
_CALLS_IN_A_TURN = 10
_CALM = 0.7  # Seconds for a finished turn's drawing to end.
_THOUGHT = 0.15  # Seconds that the model takes, in which work left from the last call ends.
_STALE = 3  # Seconds in which a stale nudge would come.


def _rest(seat: Seat) -> None:
    seat.wait_until_idle()
    time.sleep(_CALM)


def _tool_calls(seat: Seat, name: str, *, with_mail: bool) -> list[float]:
    """The milliseconds from each tool call leaving the model to the request with its result."""
    prompt, last_words = fresh_words(), fresh_words()
    calls, left_at, bodies = [], [], []
    for number in range(_CALLS_IN_A_TURN):
        file = seat.lab.project / f"{prompt[-8:]}-{number}.txt"
        file.write_text(last_words if number == 0 else "Some words.")
        arguments = {"file_path": str(file)} if name == "Read" else {"command": f"cat {file.name}"}
        calls.append([tool(name, **arguments)])

    def next_call(_: Request) -> list[Json] | None:
        if not calls:
            return None
        bodies.append(fresh_words() if with_mail and seat.product != PLAIN else "")
        if bodies[-1]:
            seat.send(bodies[-1])
        time.sleep(_THOUGHT)
        left_at.append(time.time())
        return calls.pop()

    seat.lab.when("", next_call)
    since = seat.say(prompt).at
    seat.request(last_words, since)
    seat.lab.rules.clear()
    _rest(seat)
    results = seat.lab.turns(since)[1 : _CALLS_IN_A_TURN + 1]
    assert sum("Some words." in request.new_text for request in results) == _CALLS_IN_A_TURN - 1
    assert all(body in request.new_text for body, request in zip(bodies, results, strict=True))
    return [(request.at - at) * 1000 for at, request in zip(left_at, results, strict=True)]


def _typed_prompt(seat: Seat) -> float:
    """The milliseconds from Enter to the request."""
    seat.session.press("-l", prompt := fresh_words())
    seat.session.wait_for_screen(prompt)
    time.sleep(_CALM)
    pressed_at = time.time()
    seat.session.submit(prompt)
    took = (seat.request(prompt, pressed_at).at - pressed_at) * 1000
    _rest(seat)
    return took


def _added(what: str, took: dict[str, list[float]]) -> Iterator[Figure]:
    added = {product: median(took[product]) - median(took[PLAIN]) for product in (HCOM, MOD)}
    for product, limit in ((HCOM, None), (MOD, added[HCOM] / 2)):
        detail = f"{spread(took[product])} against {spread(took[PLAIN])} on {PLAIN}"
        yield Figure(f"Added to {what} by {product}", added[product], "ms", detail, at_most=limit)


def _added_to_a_turn(home: Home) -> Iterator[Figure]:
    with seats(home, PLAIN, MOD, HCOM) as everyone:
        trials = {seat.product: partial(_typed_prompt, seat) for seat in everyone}
        yield from _added("a typed prompt with no mail", interleave(trials, rounds(25)))
        for name, with_mail in (("Read", False), ("Bash", False), ("Read", True)):
            calls = partial(_tool_calls, name=name, with_mail=with_mail)
            trials = {seat.product: partial(calls, seat) for seat in everyone}
            turns = interleave(trials, rounds(10), warm_up=1)
            gaps = {product: [gap for turn in turns[product] for gap in turn] for product in turns}
            yield from _added(
                f"a {name} call with {'one message' if with_mail else 'no mail'}", gaps
            )


def wake(seat: Seat, launches: list[float]) -> float:
    launched_at = seat.send(words := fresh_words())
    took = (seat.request(words, launched_at).at - launched_at) * 1000
    _rest(seat)
    launches.append(launched_at)
    return took


def _requests_for_each(seat: Seat, launches: list[float]) -> list[int]:
    """Up to the next launch, so that no late second nudge falls between two counts."""
    times = [request.at for request in seat.turns()]
    spans = pairwise([*launches, time.time()])
    return [sum(start <= at < end for at in times) for start, end in spans]


def requests_for_one(everyone: list[Seat], launches: dict[str, list[float]]) -> Iterator[Figure]:
    time.sleep(_STALE)
    for seat in everyone:
        counts = _requests_for_each(seat, launches[seat.product])
        name = f"Model requests for one message to an idle agent: {seat}"
        limit = None if seat.product == HCOM else 1
        yield Figure(name, max(counts), "", f"the most in {len(counts)}", at_most=limit)


def burst(seat: Seat) -> Figure:
    """The model is slow to ask for a tool, and the burst is sent meanwhile."""
    prompt, release = fresh_words(), threading.Event()
    seat.run_a_command(prompt, lambda: release.wait(120))
    seat.say(prompt)
    bodies = [fresh_words() for _ in range(BURST)]
    since = min(seat.send(body) for body in bodies)
    release.set()
    seat.request("", since)
    _rest(seat)
    time.sleep(_STALE)
    requests = seat.turns(since)
    seen = sum(body in requests[-1].all_text for body in bodies)
    assert seen == BURST or seat.product == HCOM
    name = f"Model requests for a burst of {BURST} to a busy agent: {seat}"
    limit = None if seat.product == HCOM else 1
    return Figure(name, len(requests), "", f"{seen} of them reached the model", at_most=limit)


def measure(home: Home) -> Iterator[Figure]:
    with seats(home, MOD, MONITOR, HCOM) as everyone:
        launches: dict[str, list[float]] = defaultdict(list)
        trials = {seat.product: partial(wake, seat, launches[seat.product]) for seat in everyone}
        took = interleave(trials, rounds(25))
        for product in took:
            yield duration(
                f"Launch of `send` to the request with the body: {product}", took[product]
            )
        yield ratio("That, by the mod / by the plugin's monitor", took[MOD], took[MONITOR], 1 / 3)
        yield ratio("That, by the mod / hcom", took[MOD], took[HCOM], 1.25)
        yield from requests_for_one(everyone, launches)
        yield from map(burst, everyone)
    yield from _added_to_a_turn(Home(home.root / "tools"))
