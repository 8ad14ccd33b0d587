"""`bus peek` at a played session with a long transcript, and `bus approve` on the real Claude Code
against a scripted model. That runs from the command's launch until the approved call has begun."""

import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from scripts.benchmarks.figures import Figure, median
from scripts.benchmarks.timing import interleave, ratio, rounds, run, spread
from tests.support.home import Home, Transcript, wait_until
from tests.support.lab import Lab, Session, bash

_TRANSCRIPT_BYTES = 200_000_000


def _peek(home: Home) -> Figure:
    bob = home.session("bob")
    transcript = Transcript(bob)
    bob.stop()
    call = {"type": "tool_use", "name": "Bash", "input": {"command": "make test"}}
    content = [{"type": "text", "text": "Testing again."}, call]
    while transcript.path.stat().st_size < _TRANSCRIPT_BYTES:
        transcript.add("assistant", message={"role": "assistant", "content": content})
        transcript.add("user", toolUseResult="a line of output\n" * 1000)

    def peek() -> float:
        took, output = run(home, "bus", "peek", "bob")
        assert json.loads(output)["calls"] == ["Bash(make test)"] * 5
        return took

    trials = {"peek": peek, "bare": lambda: run(home, sys.executable, "-c", "pass")[0]}
    took = interleave(trials, rounds(40))
    return ratio("`peek` on a transcript of 200 MB / bare Python", took["peek"], took["bare"], 3)


def _approvals(root: Path, flags: list[str]) -> Iterator[float]:
    with closing(Lab(root)) as lab, lab.api() as bus:
        os.environ["HOME"] = str(lab.home)  # Its dialogs are kept there.
        lab.bus("install", "claude")
        stamps = lab.project / "stamps"
        stamps.touch()
        lab.when("", lambda request: bash(f"echo $EPOCHREALTIME >> stamps; echo {request.at}"))
        lab.bus("delegate", "--name", "kid", "GO", *flags, env=lab.inside_tmux())
        for done in range(rounds(20) + 1):
            [dialog] = wait_until(bus.approvals, "a dialog", 60)
            if (kid := bus.agent("kid")).pane:
                Session(lab, kid.pane, kid.pid).wait_for_screen("Do you want to proceed")
            began = time.time()
            run(lab, "bus", "approve", dialog.id)
            [stamp] = wait_until(lambda done=done: stamps.read_text().split()[done:], "the call")
            if done:  # The first call also starts the host's shell.
                yield (float(stamp) - began) * 1000
        bus.cancel(1)
        wait_until(lambda: not flags or bus.agent("kid").status == "dead", "the child to end")


def measure(home: Home) -> Iterator[Figure]:
    yield _peek(home)
    for number, (place, flags) in enumerate({"in tmux": [], "headless": ["--headless"]}.items()):
        took = list(_approvals(home.root / f"approve-{number}", flags))
        name = f"From `approve` to the command running, {place}"
        yield Figure(name, median(took), "ms", f"{spread(took)}, n={len(took)}", at_most=300)
