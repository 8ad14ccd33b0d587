"""`bus mcp`: its start, then each tool from the request's write to the answer's line.
The large database has 100,000 messages of history and 10,000 unread."""

import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial

from scripts.benchmarks import history
from scripts.benchmarks.figures import Figure
from scripts.benchmarks.peers import bare_python
from scripts.benchmarks.timing import Trial, duration, fresh_words, interleave, ratio, rounds
from tests.support.home import Home


class Client:
    """Speaks JSON-RPC itself, so that no client library's time is counted."""

    def __init__(self, home: Home, name: str) -> None:
        self._home, self._name = home, name
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        began = time.perf_counter()
        self.process = home.spawn("bus", "mcp", "--name", name, **pipes)
        client = {"capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}
        self._ask("initialize", protocolVersion="2025-06-18", **client)
        self.start = (time.perf_counter() - began) * 1000
        self._say(method="notifications/initialized")

    def _say(self, **message: object) -> None:
        print(json.dumps({"jsonrpc": "2.0"} | message), file=self.process.stdin, flush=True)

    def _ask(self, method: str, **params: object) -> float:
        began = time.perf_counter()
        self._say(id=fresh_words(), method=method, params=params)
        self.line = self.process.stdout.readline()
        took = (time.perf_counter() - began) * 1000
        assert not json.loads(self.line)["result"].get("isError"), self.line
        return took

    def _call(self, shown: str, tool: str, **arguments: object) -> float:
        took = self._ask("tools/call", name=tool, arguments=arguments)
        assert shown in self.line, self.line
        return took

    def _incoming(self, kind: str = "notify"):
        with self._home.api("peer") as bus:
            return bus.send(self._name, fresh_words(), kind=kind)

    def _read(self) -> tuple[float, float, float]:
        request = self._incoming("request")
        return (
            self._call(request.body, "inbox"),
            self._call(request.body, "show", id=request.id),
            self._call("sent", "reply", id=request.id, body="yes"),
        )

    def _work(self) -> tuple[float, float]:
        job = self._incoming("delegate")
        return self._call(job.body, "claim"), self._call("acked", "ack", ids=[job.id])

    def trials(self) -> dict[str, Trial]:
        return {
            "ping": partial(self._ask, "ping"),
            "`send`": partial(self._call, "sent", "send", to="peer", body="hello"),
            "`send` of 1 MB": partial(self._call, "sent", "send", to="peer", body="x" * 10**6),
            "`inbox`": lambda: self._read()[0],
            "`show`": lambda: self._read()[1],
            "`reply`": lambda: self._read()[2],
            "`claim`": lambda: self._work()[0],
            "`ack`": lambda: self._work()[1],
            "`list_agents`": partial(self._call, "peer", "list_agents"),
        }


def _start(home: Home) -> float:
    client = Client(home, "starter")
    client.process.communicate()
    return client.start


def measure(home: Home) -> Iterator[Figure]:
    with closing(Home(home.root / "large")) as large_home:
        for each in (home, large_home):
            each.register("peer", "swamped", "behind")
        history.fill(large_home, messages=100_000, unread=10_000, agents=10)
        starts = {"mcp": partial(_start, home), "bare": partial(bare_python, home)}
        took = interleave(starts, rounds(11), warm_up=1)
        yield ratio("mcp: start to its first answer / bare Python", took["mcp"], took["bare"])
        small, large = (Client(each, "desk").trials() for each in (home, large_home))
        for name in small:
            took = interleave({"small": small[name], "large": large[name]}, rounds(40))
            yield duration(f"mcp: {name}", took["small"])
            yield ratio(f"mcp: {name}, large / small", took["large"], took["small"])
