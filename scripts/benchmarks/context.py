"""What the model is made to read, in characters."""

import json
from collections.abc import Iterator

from scripts.benchmarks.figures import Figure
from scripts.benchmarks.hook_trials import InstalledSession
from scripts.benchmarks.seats import HCOM, MOD, PLAIN, Seat, seats
from scripts.benchmarks.timing import fresh_words
from tests.support.home import Home


def _first_request(seat: Seat) -> int:
    request = seat.say("hello")
    rest = json.dumps([request.body["system"], request.body["tools"]], ensure_ascii=False)
    return len(request.all_text) + len(rest)


def _frame(home: Home, session: InstalledSession, count: int) -> int:
    with home.api("reviewer") as bus:
        bodies = [bus.send("bob", fresh_words()).body for _ in range(count)]
    context = session.tools().context
    assert all(body in context for body in bodies)
    return len(context) - sum(map(len, bodies))


def measure(home: Home) -> Iterator[Figure]:
    home.register("reviewer")
    session = InstalledSession(home, "bob")
    one, eleven = _frame(home, session, 1), _frame(home, session, 11)
    yield Figure("Frame around a one-line notify", one, "", "from `reviewer`", at_most=200)
    yield Figure("Frame for each further message", (eleven - one) / 10, "", at_most=60)

    with seats(home, PLAIN, MOD, HCOM) as everyone:
        size = {seat.product: _first_request(seat) for seat in everyone}
    ours, theirs = size[MOD] - size[PLAIN], size[HCOM] - size[PLAIN]
    assert ours > 0, "the skill's description is missing"
    detail = f"{ours:,} against {theirs:,}, beyond the first request of {PLAIN}"
    yield Figure("Added at session start", ours, "", "with the tools' schemas", at_most=3741 // 4)
    yield Figure("Added at session start / hcom", ours / theirs, "x", detail, at_most=1 / 4)
