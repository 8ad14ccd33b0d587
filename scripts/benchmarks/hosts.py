"""The hooks of Codex and Gemini, whole process.

These hosts give every hook, a peer's too, to a shell first. That shell is timed on its own.
"""

import shlex
import shutil
from collections.abc import Iterator
from functools import partial

from scripts.benchmarks.figures import Figure
from scripts.benchmarks.peers import Broker, Hcom, bare_python
from scripts.benchmarks.timing import Trial, duration, fresh_words, interleave, ratio, rounds, run
from tests.support.home import Home
from tests.support.played_session import PlayedSession

_RESULT = {"tool_response": {"llmContent": "a line of a tool's output\n" * 40}}


class Hooks:
    """Each trial leaves the session mid-turn with its flag down."""

    def __init__(self, home: Home, host: str) -> None:
        home.bus("install", host)
        self.home, self.session = home, PlayedSession(home, host)
        self.prompt()

    def _hook(self, event: str, shows: str = "", **fields: object) -> float:
        _exec, *command = shlex.split(self.session.command(event)[-1])
        payload = self.session.payload(event, **fields)
        took, output = run(self.home, *command, stdin=payload, env=self.session.hook_env)
        assert (shows in output if shows else not output) and not self.home.errors(), output
        return took

    def prompt(self) -> float:
        return self._hook("prompt", prompt="carry on")

    def quiet_tool(self) -> float:
        return self._hook("tools", **_RESULT)

    def _deliver_and_confirm(self) -> tuple[float, float]:
        with self.home.api() as bus:
            sent = bus.send(self.session.id, words := fresh_words())
        took = self._hook("tools", words, **_RESULT), self._hook("stop")
        assert self.home.show(sent).status == "done"
        self.prompt()
        return took

    def in_python(self) -> dict[str, Trial]:
        return {
            "prompt hook, no mail": self.prompt,
            "per-tool hook, one message": lambda: self._deliver_and_confirm()[0],
            "stop hook, confirming it": lambda: self._deliver_and_confirm()[1],
        }


def measure(home: Home) -> Iterator[Figure]:
    # With a `codex` to run, its session has a monitor, as in real use. Unarmed, it never runs it.
    (home.root / "codex").symlink_to(f"{shutil.which('true')}")
    home.env["PATH"] += f":{home.root}"
    hosts = {"Codex": Hooks(home, "codex"), "Gemini": Hooks(home, "gemini")}
    in_shell = {f"{host} per-tool hook, no mail": hooks.quiet_tool for host, hooks in hosts.items()}
    in_python = {
        f"{host} {name}": trial
        for host, hooks in hosts.items()
        for name, trial in hooks.in_python().items()
    }
    yardsticks = {
        "shell": lambda: run(home, "bash", "-c", ":")[0],
        "python": partial(bare_python, home),
        "simplebroker": Broker(home).read,
        "hcom": Hcom(home).tool_hook,
    }
    took = interleave(yardsticks | in_shell | in_python, rounds(30))
    yield duration("The host's own shell around any hook", took["shell"])
    for name in in_shell:
        yield ratio(f"{name} / hcom", took[name], took["hcom"], 1 / 3)
    for name in in_python:
        yield ratio(f"{name} / bare Python", took[name], took["python"], 2)
    slowest = max(in_python, key=lambda name: duration(name, took[name]).value)
    name = f"The slowest of those ({slowest}) / simplebroker"
    yield ratio(name, took[slowest], took["simplebroker"], 1 / 4)
