"""The runner of monitors, and the commands that it runs, are killed while files appear.

Its workers are threads, and die with it. A reader is told of each new file exactly once.
"""

import json
import re
from collections import Counter

from tests.support.home import wait_until
from tests.watch.rig import Watching

SIZE = 100
BURST = 5
RUNNER = "bus.watch.monitors.runner"
WATCHES = {
    "files": {"type": "file-fingerprint", "globs": "new/*", "interval": "1s"},
    "listing": {
        "type": "command-poll",
        "command": ["cat", "listing.json"],
        "interval": "1s",
        "change-detection": {"strategy": "json-diff", "collection": {"path": "$", "key": "id"}},
    },
}


def run(herd, count):
    home, watching, told = herd.home, Watching(herd.home), Counter()
    watching.write("listing.json", "[]")
    (home.project / "new").mkdir()
    declared = [watching.declare(json.dumps(watch), id=name) for name, watch in WATCHES.items()]
    home.bus("register", "--name", "reader", "--pid", home.spawn("sleep", "3600").pid)
    session = home.session()
    for monitor in declared:
        watching.wait_for_baseline(monitor)

    def has_a_runner():
        if not herd.descendants(RUNNER):
            session.stop()  # The end of a turn starts another.
        return herd.descendants(RUNNER)

    def has_heard_of(numbers):
        has_a_runner()
        for message in watching.read("reader"):
            found = re.findall(r"^\| \w+ (?:new/|id )(\d+)", message.body, re.MULTILINE)
            told.update((message.from_name, int(number)) for number in found)
        return all(told[f"monitor:{name}", number] for name in WATCHES for number in numbers)

    for end in range(BURST, BURST * count + 1, BURST):
        runner = wait_until(has_a_runner, "a runner")[0]
        for number in range(end - BURST, end):
            watching.write(f"new/{number}", "news")
        watching.write("listing.json", json.dumps([{"id": number} for number in range(end)]))
        herd.pause(1)
        herd.kill_one([runner, *herd.descendants(of=runner)])
        # Unread mail is replaced by the next, so it is left unread half of the time.
        if herd.rng.random() < 0.5 or end % (BURST * 10) == 0:
            wait_until(lambda end=end: has_heard_of(range(end)), "news of every file")
    wait_until(lambda: has_heard_of(range(BURST * count)), "news of every file")
    assert not (again := [change for change in told if told[change] > 1]), f"repeated: {again}"
    return f"{len(told):,} changes, each told once"
