"""Each command from launch to exit, run by a script unless it says "in a session".
Another process holds every database open, unless it says "alone"."""

from collections.abc import Iterator
from functools import partial

from scripts.benchmarks.command_trials import Commands
from scripts.benchmarks.figures import Figure
from scripts.benchmarks.hook_trials import InstalledSession
from scripts.benchmarks.peers import Broker, Hcom, bare_python, keep_open
from scripts.benchmarks.timing import duration, interleave, ratio, rounds
from tests.support.home import Home


def _beside_the_peers(
    took: dict[str, list[float]], names: list[str], how: str = ""
) -> Iterator[Figure]:
    for name in names:
        yield ratio(f"{name}{how} / bare Python", took[name], took["bare Python"], 2)
    for name in names:
        rival = "write" if name.startswith(("`send", "`reply")) else "read"
        theirs = took[f"simplebroker `{rival}`"]
        yield ratio(f"{name}{how} / simplebroker", took[name], theirs, 1 / 4)
    yield ratio(f"`send`{how} / hcom", took["`send`"], took["hcom `send`"])
    yield ratio(f"`inbox`{how} / hcom", took["`inbox`"], took["hcom `listen`"])


def measure(home: Home) -> Iterator[Figure]:
    script, agent = Commands(home), Commands(home, InstalledSession(home, "agent"))
    broker, hcom = Broker(home), Hcom(home)
    in_session = {f"`{name}` in a session": trial for name, trial in agent.mail_path().items()}
    bare = {"bare Python": partial(bare_python, home)}
    yardsticks = bare | {
        "simplebroker `write`": broker.write,
        "simplebroker `read`": broker.read,
        "hcom `send`": hcom.send,
        "hcom `listen`": hcom.read,
    }
    by_script = {f"`{name}`": trial for name, trial in script.mail_path().items()}
    alone = interleave(yardsticks | by_script, rounds(40))
    keep_open(home, broker.path, hcom.path)
    InstalledSession(home, "bystander").monitor()  # As any session has; it keeps the database open.
    took = interleave(yardsticks | by_script | in_session, rounds(40))
    for name in yardsticks:
        yield duration(name, took[name])
    yield from _beside_the_peers(took, [*by_script, *in_session])
    yield from _beside_the_peers(alone, list(by_script), " alone")

    others = script.others()
    took = interleave(bare | others, rounds(15), warm_up=1)
    for name in others:
        yield ratio(f"`{name}` / bare Python", took[name], took["bare Python"], 15)
