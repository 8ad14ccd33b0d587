"""From one agent's send call leaving its model, to the other's request with the body.

Both are sessions of the real Claude Code. bus is called as a tool, hcom through Bash, and the plain
host by its own `SendMessage`, which stores nothing.
"""

import time
from collections.abc import Iterator
from functools import partial

from scripts.benchmarks.figures import Figure
from scripts.benchmarks.seats import HCOM, MOD, PLAIN, Seat, seats
from scripts.benchmarks.timing import duration, fresh_words, interleave, ratio, rounds
from tests.support.home import Home
from tests.support.mock_model import Json, Request, tool

_CALM = 0.5  # Seconds for the work that a prompt or a turn's end sets off to finish.


def _call(to: Seat, words: str) -> Json:
    return {
        MOD: tool("mcp__bus__send", to=to.name, body=words),
        HCOM: tool("Bash", command=f"hcom send @{to.name} -- {words}"),
        PLAIN: tool("SendMessage", to=to.name, message=words, summary="news"),
    }[to.product]


def _exchange(sender: Seat, reader: Seat) -> float:
    prompt, words, left_at = fresh_words(), fresh_words(), []

    def send(_: Request) -> list[Json]:
        sender.lab.rules.clear()
        time.sleep(_CALM)
        left_at.append(time.time())
        return [_call(reader, words)]

    sender.lab.when(prompt, send)
    own = sender.say(prompt).session_id
    read = sender.lab.model.wait_for_request(lambda r: r.session_id != own and words in r.new_text)
    sender.wait_until_idle(), reader.wait_until_idle()
    time.sleep(_CALM)
    return (read.at - left_at[0]) * 1000


def measure(home: Home) -> Iterator[Figure]:
    with seats(home, PLAIN, MOD, HCOM) as senders:
        trials = {seat.product: partial(_exchange, seat, seat.neighbour()) for seat in senders}
        took = interleave(trials, rounds(25))
    for product in took:
        yield duration(f"Agent to agent: {product}", took[product])
    yield ratio("That, bus / hcom", took[MOD], took[HCOM], 0.5)
    yield ratio("That, bus / the host's own `SendMessage`", took[MOD], took[PLAIN], 1.25)
