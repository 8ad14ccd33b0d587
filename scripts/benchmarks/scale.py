"""With 1,000,000 messages of history, 100,000 unread and 200 agents, against 100, 10 and 10."""

import json
from collections.abc import Iterator
from contextlib import closing
from functools import partial

from scripts.benchmarks import history
from scripts.benchmarks.command_trials import Commands
from scripts.benchmarks.figures import Figure, median
from scripts.benchmarks.hook_trials import Hooks
from scripts.benchmarks.timing import Trial, interleave, ratio, rounds, run
from tests.support.home import Home

_WITHOUT_TARGET = ("`gc`", "`gc --worktrees`", "`jobs --since`")


def _search(home: Home) -> float:
    took, output = run(home, "bus", "log", "--json", "--search", history.OLDEST_WORD)
    assert [message["id"] for message in json.loads(output)["messages"]] == [1]
    return took


def _trials(home: Home, **size: int) -> dict[str, Trial]:
    commands, hooks = Commands(home), Hooks(home)
    history.fill(home, **size)
    named = commands.mail_path() | commands.others()
    return {
        **{f"`{name}`": trial for name, trial in named.items() if "--help" not in name},
        "`send` to a backlog": partial(commands.send, "swamped"),
        "`inbox --limit 1` of a backlog": commands.inbox_of_backlog,
        "`log --search`, to the oldest message": partial(_search, home),
        **hooks.in_shell(),
        **hooks.in_python(),
        "PostToolBatch, one message past a backlog": lambda: hooks.mid_turn(hooks.behind)[0],
    }


def measure(home: Home) -> Iterator[Figure]:
    with closing(Home(home.root / "small")) as small_home:
        large = _trials(home, messages=1_000_000, unread=100_000, agents=200)
        small = _trials(small_home, messages=100, unread=10, agents=10)
        yield Figure("The first `log --search`, which begins the index", _search(home), "ms")
        yield Figure("The `gc` that finishes the index", run(home, "bus", "gc")[0], "ms")
        for name in large:
            took = interleave({"large": large[name], "small": small[name]}, rounds(11), warm_up=1)
            yield ratio(
                name, took["large"], took["small"], None if name in _WITHOUT_TARGET else 1.3
            )
    searches = [_search(home) for _ in range(rounds(11))]
    yield Figure("`log --search` back to the oldest message", median(searches), "ms", at_most=50)
    for form in ("--json", "--text"):
        took, output = run(home, "bus", "log", form, "--limit", 100_000)
        assert output.count('"id":' if form == "--json" else "\n#") == 100_000
        yield Figure(f"`log {form} --limit 100000`", took, "ms", "once")
    took, output = run(home, "bus", "gc", "--keep", f"{history.DAYS - 1}d")
    pruned = json.loads(output)["pruned"]
    assert pruned > 30_000
    yield Figure("`gc` of one day's messages", took, "ms", f"{pruned:,} deleted, once")
    yield Figure("Size of the database", home.db.stat().st_size / 1e6, "MB")
