"""`bus watch`: how soon an event is stored, and what a large tree and a flood cost."""

import re
import time

import psutil

from bus.store.signals import ANY_CHANGE
from scripts.benchmarks.figures import Figure, median, percentile
from tests.rig.home import wait_until
from tests.watch.rig import Watching, end_watchers

FOLDERS, FILES_IN_EACH = 500, 100
IDLE_SECONDS = 120  # The kernel counts CPU in steps of 10 ms, which over 30 s is near the target.
FLOOD = 1_000_000


def measure(home):
    try:
        yield from _stream(home)
        yield from _flood(home)
        yield from _tree(home)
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
        delays = _delays(home, "tail", lambda words: print(words, file=log), 20)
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

    time.sleep(1)
    before = sum(runner.cpu_times()[:4])
    time.sleep(IDLE_SECONDS)
    used = (sum(runner.cpu_times()[:4]) - before) * 60 / IDLE_SECONDS
    yield Figure("runner idle on that tree", used, "CPU s/min", f"over {IDLE_SECONDS} s", 0.05)
    session.exit()
