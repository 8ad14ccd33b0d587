"""The watchers of `bus watch add` and `pipe` are killed, and so are their guards and commands.

Lines come once, in order and without a gap, then exactly one ending; and no process is left.
"""

import subprocess

from tests.support.home import wait_until
from tests.watch.rig import Watching, observed

SIZE = 150
# It outlives a broken pipe, which would end it with no help from bus.
SOURCE = """trap '' PIPE; echo $$ > pid
for n in $(seq 20); do echo $n; echo $n >> printed; sleep 0.02; done; exec sleep 3600"""


def run(herd, count):
    home, watching, lines = herd.home, Watching(herd.home), 0
    home.register("reader")
    for number in range(count):
        name, is_piped = f"s{number}", number % 3 == 1
        printed = watching.write("printed", "")
        watcher, guard, command = _start(herd, name, is_piped)
        herd.pause(0.6)
        victims = [[watcher], [command], [guard, command]][herd.rng.choice([0, 0, 1, 2])]
        if is_piped and command not in victims:  # It is not bus's to end.
            victims.append(command)
        for victim in victims:
            herd.kill_one([victim])
        herd.until_alone()

        mail = watching.mail(f"watch:{name}")
        assert [m for m in mail if m.subject == "ended"] == mail[-1:] != [], "not one ending"
        seen = [int(line) for message in mail[:-1] for line in observed(message)]
        assert seen == list(range(1, len(seen) + 1)), seen
        assert watcher in victims or len(seen) >= len(printed.read_text().split()), "lost lines"
        lines += len(seen)
    return f"{count} streams with one ending each, {lines:,} lines in order, no process left"


def _start(herd, name, is_piped):
    home, options = herd.home, ["--name", name, "--me", "reader"]
    pid = Watching(home).write("pid", "")
    if is_piped:
        source = home.spawn("sh", "-c", SOURCE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        with source.stdout as lines:
            home.spawn("bus", "watch", "pipe", *options, stdin=lines, stdout=subprocess.DEVNULL)
    else:
        home.bus("watch", "add", *options, "--", "sh", "-c", SOURCE)
    [guard] = wait_until(lambda: herd.descendants("records import report_killed"), "the guard")
    source_pid = int(wait_until(pid.read_text))
    [command] = [process for process in herd.descendants() if process.pid == source_pid]
    return guard.parent(), guard, command
