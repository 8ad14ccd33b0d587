"""Each hook as the host runs it, from launch to exit, with every database held open."""

from collections.abc import Iterator
from functools import partial

from scripts.benchmarks.figures import Figure
from scripts.benchmarks.hook_trials import Hooks
from scripts.benchmarks.peers import Broker, Hcom, bare_python, keep_open
from scripts.benchmarks.timing import duration, interleave, ratio, rounds, run
from tests.support.home import Home


def measure(home: Home) -> Iterator[Figure]:
    hooks, hcom, broker = Hooks(home), Hcom(home), Broker(home)
    keep_open(home, hcom.path, broker.path)
    in_shell, in_python = hooks.in_shell(), hooks.in_python()
    yardsticks = {
        "`true`": lambda: run(home, "true")[0],
        "bare Python": partial(bare_python, home),
        "simplebroker `read`": broker.read,
        "hcom's per-tool hook, no mail": hcom.tool_hook,
        "hcom's per-tool hook, one message": partial(hcom.tool_hook, with_mail=True),
    }
    took = interleave(yardsticks | in_shell | in_python, rounds(30))
    for name in yardsticks:
        yield duration(name, took[name])
    for name in in_shell:
        yield ratio(f"{name} / hcom", took[name], took["hcom's per-tool hook, no mail"], 1 / 3)
    name = "PostToolBatch, one message"
    yield ratio(f"{name} / hcom", took[name], took["hcom's per-tool hook, one message"])
    for name in in_python:
        yield ratio(f"{name} / bare Python", took[name], took["bare Python"], 2)
    slowest = max(in_python, key=lambda name: duration(name, took[name]).value)
    name = f"The slowest of those ({slowest}) / simplebroker"
    yield ratio(name, took[slowest], took["simplebroker `read`"], 1 / 4)
