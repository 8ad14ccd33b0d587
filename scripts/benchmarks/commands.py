"""Each command from launch to exit, run by a script unless it says "in a session"."""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

from scripts.benchmarks.command_trials import Commands
from scripts.benchmarks.figures import Figure
from scripts.benchmarks.hook_trials import InstalledSession
from scripts.benchmarks.peers import Broker, Hcom, bare_python
from scripts.benchmarks.timing import duration, interleave, ratio, rounds, run
from tests.rig.home import Home

_SERVERS = ("board", "mcp", "watch", "link")  # They do not exit, so only their help is timed here.


def _help(home: Home, command: str) -> float:
    took, output = run(home, "bus", command, "--help")
    assert f"bus {command}" in output
    return took


def measure(home: Home) -> Iterator[Figure]:
    script, agent = Commands(home), Commands(home, InstalledSession(home, "agent"))
    broker, hcom = Broker(home), Hcom(home)
    mail_path = {f"`{name}`": trial for name, trial in script.mail_path().items()}
    mail_path |= {f"`{name}` in a session": trial for name, trial in agent.mail_path().items()}
    bare = {"bare Python": partial(bare_python, home)}
    yardsticks = bare | {
        "simplebroker `write`": broker.write,
        "simplebroker `read`": broker.read,
        "hcom `send`": hcom.send,
        "hcom `listen`": hcom.read,
    }
    alone = interleave(bare | {"`send`": mail_path["`send`"]}, rounds(40))
    InstalledSession(home, "bystander").monitor()  # As any session has; it keeps the database open.
    took = interleave(yardsticks | mail_path, rounds(40))
    for name in yardsticks:
        yield duration(name, took[name])
    for name in mail_path:
        yield ratio(f"{name} / bare Python", took[name], took["bare Python"], 2)
    yield ratio(
        "`send` with no session running / bare Python", alone["`send`"], alone["bare Python"], 2
    )
    for name in mail_path:
        rival = "write" if name.startswith(("`send", "`reply")) else "read"
        yield ratio(f"{name} / simplebroker", took[name], took[f"simplebroker `{rival}`"], 1 / 4)
    yield ratio("`send` / hcom", took["`send`"], took["hcom `send`"])
    yield ratio("`inbox` / hcom", took["`inbox`"], took["hcom `listen`"])

    others = script.others() | {
        f"{name} --help": partial(_help, home, name)
        for name in _SERVERS
        if find_spec(f"bus.cli.{name}")
    }
    took = interleave(bare | others, rounds(15), warm_up=1)
    for name in others:
        yield ratio(f"`{name}` / bare Python", took[name], took["bare Python"], 15)
