"""The resident's own CPU time for each request, with all that it does after its answer."""

import time
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pytest

from scripts.benchmarks.figures import Figure
from scripts.benchmarks.timing import duration, fresh_words, interleave, rounds
from tests.support.home import Home
from tests.support.played_mod import PlayedMod

_AFTERMATH = 0.03  # Seconds.


def measure(home: Home) -> Iterator[Figure]:
    if not Path("/proc/self/schedstat").exists():
        pytest.skip("this system does not count a process's time in nanoseconds")
    home.register("peer")
    mod = PlayedMod(home, "bob")
    counter = Path(f"/proc/{mod.lines.process.pid}/schedstat")

    def used() -> float:
        time.sleep(_AFTERMATH)
        return int(counter.read_text().split()[0]) / 1e6

    def timed(request: Callable[[], dict], *, with_mail: bool = False) -> float:
        mod.event("Stop"), mod.event("UserPromptSubmit", prompt="go on"), mod.event("Stop")
        home.sql("UPDATE agents SET budget_full_at = 0")  # Mail at a turn's end spends it.
        if with_mail:
            with home.api("peer") as bus:
                bus.send("bob", fresh_words())
        before = used()
        answer = request()
        assert bool(answer.get("context")) == with_mail and not answer.get("error"), answer
        return used() - before

    events = {
        "A prompt": lambda: mod.event("UserPromptSubmit", prompt="go", prompt_id=uuid.uuid4().hex),
        "A tool call": partial(mod.event, "PostToolBatch", tool_calls=[]),
        "A turn's end": partial(mod.event, "Stop"),
    }
    send = partial(mod.ask, tool="send", input={"to": "peer", "body": "hello"})
    trials = {"The `send` tool": partial(timed, send)}
    for name, request in events.items():
        trials[f"{name}, no mail"] = partial(timed, request)
        trials[f"{name}, one message"] = partial(timed, request, with_mail=True)
    for name, took in interleave(trials, rounds(30)).items():
        yield duration(name, took)
    assert home.errors() == ""
