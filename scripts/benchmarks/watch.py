"""`bus watch`: each subcommand from launch to exit, how soon an event is stored, and what a large
tree, many monitors and a flood cost."""

import json
import os
import re
import time
from functools import partial
from pathlib import Path

import psutil

from bus.store.signals import ANY_CHANGE
from scripts.benchmarks.figures import Figure, median, percentile
from scripts.benchmarks.peers import bare_python
from scripts.benchmarks.timing import fresh_words, interleave, ratio, rounds, run
from tests.support.home import wait_until
from tests.watch.rig import Watching, end_watchers

FOLDERS, FILES_IN_EACH = 500, 100
FLOOD = 1_000_000
MANY = 100


def measure(home):
    try:
        yield from _stream(home)
        yield from _flood(home)
        yield from _tree(home)
        yield from _subcommands(home)
    finally:
        end_watchers(home)


def _delays(home, reader, cause, rounds):
    """Milliseconds from each `cause(words)` until mail with those words can be read."""
    delays = []
    with home.api(reader) as bus, bus.store.signals.listen(ANY_CHANGE) as bell:
        for number in range(rounds):
            time.sleep(number * 0.037 % 0.25)  # Out of step with any timer in the watcher.
            began = time.perf_counter()
            cause(words := f"event {number} of {rounds}")
            while not any(words in message.body for message in bus.log(limit=1)):
                if not bell.wait(30):
                    raise TimeoutError(f"no mail for {words}")
            delays.append((time.perf_counter() - began) * 1000)
    return delays


def _latency(name, delays, at_most):
    detail = f"median {median(delays):.0f} ms, {len(delays)} events"
    return Figure(name, percentile(delays, 95), "ms", detail, at_most=at_most)


def _stream(home):
    home.register("tail")
    fifo = home.project / "log"
    home.run("mkfifo", fifo)
    home.bus("watch", "add", "--name", "log", "--to", "tail", "--", "cat", fifo)
    with fifo.open("w", buffering=1) as log:
        delays = _delays(home, "tail", lambda words: print(words, file=log), rounds(20))
    yield _latency("stream line to stored message, p95", delays, 250)


def _flood(home):
    home.register("flooded")
    began = time.perf_counter()
    script = f"seq -f 'ERROR request %.0f failed after three tries' {FLOOD}; exec sleep 600"
    added = home.bus("watch", "add", "--name", "flood", "--to", "flooded", "--", "sh", "-c", script)
    watcher = psutil.Process(added["watch"]["pid"])
    memory = []

    def has_all_been_written():
        family = [watcher, *watcher.children()]
        memory.append(sum(process.memory_info().rss for process in family))
        return any(process.name() == "sleep" for process in family)

    wait_until(has_all_been_written, "the flood to end", 120)
    seconds = time.perf_counter() - began
    home.bus("watch", "stop", "flood", "--me", "flooded")
    subjects = [message.subject for message in home.log() if message.from_name == "watch:flood"]
    counted = sum(int(re.match(r"[\d,]+", subject)[0].replace(",", "")) for subject in subjects)
    if counted != FLOOD:
        raise AssertionError(f"{counted:,} of {FLOOD:,} lines were counted")
    detail = f"{seconds:.1f} s, {len(subjects)} messages; watcher, guard and command together"
    yield Figure("a million lines of flood, peak memory", max(memory) / 1e6, "MB", detail, 100)


def _tree(home):
    watching, tree = Watching(home), home.project / "tree"
    for folder in range(FOLDERS):
        (tree / str(folder)).mkdir(parents=True)
        for file in range(FILES_IN_EACH):
            (tree / str(folder) / f"{file}.py").write_text(f"# {folder} {file}\n" * 20)
    watching.declare("{type: file-fingerprint, globs: 'tree/**/*.py'}")
    began = time.perf_counter()
    session = home.session("coder")
    has_baseline = "SELECT 1 FROM monitors WHERE scope NOTNULL"
    wait_until(lambda: home.sql(has_baseline), "the baseline", 120)
    seconds = time.perf_counter() - began
    if home.sql("SELECT count(*) FROM monitor_items") != [(FOLDERS * FILES_IN_EACH,)]:
        raise AssertionError("the baseline misses files")
    [runner] = watching.runners()
    detail = f"the runner then holds {runner.memory_info().rss / 1e6:.0f} MB"
    yield Figure("first look at a tree of 50,000 files", seconds, "s", detail)

    delays = _delays(home, "coder", (tree / "250" / "50.py").write_text, 10)
    yield _latency("changed file in that tree to stored message, p95", delays, 1000)

    def edit(number):
        time.sleep(0.1 + number * 0.13)  # Out of step with the runner's timer.
        monitor = watching.declare(
            f"{{type: file-fingerprint, globs: f{os.urandom(4).hex()}}}", id="e", root=home.home
        )
        began = time.perf_counter()
        watching.wait_for_baseline(monitor)
        return (time.perf_counter() - began) * 1000

    yield Figure("runner idle on that tree", *_idle(runner, 30), at_most=0.05)
    edit_first = watching.declare("{type: file-fingerprint, globs: none}", id="e", root=home.home)
    session.stop()
    watching.wait_for_baseline(edit_first)
    yield _latency("edited monitor file to its first look, p95", [*map(edit, range(5))], 1000)
    session.exit()
    wait_until(lambda: not watching.runners(), "the runner to end")
    for monitor in (home.project / ".claude/monitors/m.md", edit_first.path):
        monitor.unlink()


def _idle(process, seconds):
    """By the scheduler's count. The usual one goes in steps of 10 ms, which is near the whole."""

    def used():
        threads = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

    time.sleep(1)
    before = used()
    time.sleep(seconds)
    return (used() - before) * 60 / seconds, "CPU s/min", f"over {seconds} s"


def _subcommands(home):
    watching, session, count = Watching(home), home.session("owner"), 0

    def timed(*words, expected, **options):
        took, said = run(home, "bus", "watch", *words, **options)
        assert expected(json.loads(said)), said
        return took

    def add(name="timed"):
        return timed(
            "add", "--name", name, "--", "sleep", 600, expected=lambda s: s["watch"]["pid"]
        )

    def stop():
        return timed("stop", "timed", expected=lambda said: said["stopped"] == "timed")

    def pipe():
        words = fresh_words()
        took = timed("pipe", "--name", "piped", stdin=words, expected=lambda said: said["ended"])
        assert words in home.log(limit=2)[0].body
        return took

    def trust():
        watching.monitors().revoke(["m0"])
        return timed("trust", "m0", "--yes", expected=lambda said: said["approved"] == ["m0"])

    def all_run(since=0):
        query = "SELECT count(*) FROM monitors WHERE place GLOB '*/m[0-9]*' AND looked_at >= ?"
        return home.sql(query + " AND scope NOTNULL", since) == [(count,)]

    def restart():
        since = time.time() * 1000
        took = timed("restart", expected=lambda said: said["ok"])
        wait_until(lambda: all_run(since), "the new runner")
        return took

    trials = {
        "bare Python": partial(bare_python, home),
        "add": lambda: (add(), stop())[0],
        "stop": lambda: (add(), stop())[1],
        "pipe": pipe,
        "list": lambda: timed(
            "list", "--json", expected=lambda said: len(said["monitors"]) == count
        ),
        "validate": lambda: timed("validate", expected=lambda s: len(s["monitors"]) == count),
        "test": lambda: timed("test", "m1", expected=lambda said: said["items"] == 1),
    }
    for size in (2, MANY):
        for number in range(count, size):
            watching.write(f"docs/{number}/a.md", "words")
            watching.declare(
                f"{{type: file-fingerprint, globs: 'docs/{number}/**'}}", id=f"m{number}"
            )
            if number:  # One place is left for the stream that is timed.
                add(f"s{number}")
        count = size
        session.stop()
        wait_until(all_run, "every monitor to run", 120)
        took = interleave(trials, rounds(5), warm_up=1)
        # These two set the runner to work, which would slow whatever came next.
        took |= {
            name: [trial() for _ in range(3)]
            for name, trial in (("trust", trust), ("restart", restart))
        }
        for name in list(took)[1:]:
            figure = f"`watch {name}` with {size} of each kind / bare Python"
            yield ratio(figure, took[name], took["bare Python"])
    session.exit()
