"""Mail to many sessions, with everything going wrong at once.

Senders, readers, hooks, monitors and hosts are killed; the disk fills; the date jumps by days in
both directions; and some commands see the state folder read-only, as from a sandbox.
"""

import json
import os
import re
import subprocess
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

from scripts.stresses.herd import actor
from tests.support.home import Transcript

SIZE = 100_000
SENDERS = 4
DRIVERS = 3
MONITOR = "import bus.wake.monitor as monitor; monitor.main('monitor')"

# Stands in for Python, with the date moved by the number of days that a file gives.
JUMPY_PYTHON = """#!{python}
import os, sys, time
true = time.time_ns
time.time_ns = lambda: true() + int(os.readlink({days!r})) * 86400 * 10**9
code, *sys.argv[1:] = sys.argv[sys.argv.index("-c") + 1 :]
exec(code)
"""


class Scenario:
    def __init__(self, herd, count):
        home, sessions = herd.home, max(2, count // 500)
        self.herd, self.home, self.rng, self.count = herd, home, herd.rng, count
        self.seen, self.blows = set(), 0
        self.is_calm = self.is_over = False
        self.days, self.python = home.root / "days", home.root / "python"
        self.jump(0)
        self.python.write_text(JUMPY_PYTHON.format(python=sys.executable, days=str(self.days)))
        self.python.chmod(0o755)

        self.sessions = [home.session(f"box{n}", armed=True) for n in range(sessions)]
        self.transcripts = {s: Transcript(s, clock=self.date) for s in self.sessions}
        self.unmonitored = list(self.sessions)
        self.start_monitors()
        boxes = sessions + 2
        for name in (f"box{boxes - 1}", f"box{boxes - 2}"):
            home.register(name)
            self.herd.add(*actor("reader", self.python), name)
        for number in range(SENDERS):
            home.register(name := f"sender{number}")
            self.herd.add(*actor("mail_sender", self.python), name, number, count, SENDERS, boxes)

    def jump(self, days):
        os.symlink(str(days), draft := f"{self.days}.new")
        os.replace(draft, self.days)

    def date(self):
        return time.time() + int(os.readlink(self.days)) * 86400

    def hook(self, session, event, **fields):
        """As the host runs one: the model gets its output only if it ends well."""
        command = [str(self.python) if w == sys.executable else w for w in session.command(event)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        env = self.home.env | session.env
        with subprocess.Popen(command, env=env, start_new_session=True, **pipes) as hook:
            is_doomed = not self.is_calm and self.rng.random() < 0.1
            try:
                patience = self.rng.uniform(0.005, 0.15) if is_doomed else 120
                output, _ = hook.communicate(session.payload(event, **fields).encode(), patience)
            except subprocess.TimeoutExpired:
                os.killpg(hook.pid, 9)
                output = b""
                self.herd.kills += 1
        context = json.loads(output or "{}").get("hookSpecificOutput", {}).get("additionalContext")
        if context:
            self.transcripts[session].attach(context)
            self.seen.update(map(int, re.findall(r"^> (\d+)$", context, re.MULTILINE)))
        self.transcripts[session].add("assistant")

    def drive(self, sessions):
        while not self.is_over:
            for session in sessions:
                if not self.is_calm and self.rng.random() < 0.02:
                    self.hook(session, "PostToolBatch")
                    session.crash()
                    session.process = self.home.spawn("sleep", "3600")
                    self.hook(session, "SessionStart", source="resume")
                    self.unmonitored.append(session)
                self.hook(session, "UserPromptSubmit", prompt="go on")
                self.hook(session, self.rng.choice(["PostToolBatch", "Stop"]))

    def start_monitors(self):
        while self.unmonitored:
            env = self.unmonitored.pop().env
            self.herd.add(self.python, "-c", MONITOR, env=env, stdout=subprocess.DEVNULL)

    def misbehave(self):
        herd, rng, ballast = self.herd, self.rng, self.home.db.parent / "ballast"
        chance, self.blows = rng.random(), self.blows + 1
        herd.kill_one(
            herd.running("mail_sender") + herd.running("reader") if chance < 0.5 else None
        )
        if chance < 0.04 or self.blows == 2:
            self.jump(rng.randint(-3, 3))
        elif chance < 0.08 or self.blows == 3:
            self.home.run("sh", "-c", f"cat /dev/zero > {ballast}")
            time.sleep(0.5)
            ballast.unlink()
        elif chance < 0.12 or self.blows == 4:
            send = "mount --bind -o ro ~/.bus ~/.bus && exec bus send --to box0 -- -1"
            assert "cannot write to" in self.home.run("unshare", "-m", "sh", "-c", send).stderr


def _until_all_is_read(scenario, drivers):
    """Returns the sizes that the WAL had, and the largest that any monitor had."""
    herd, home = scenario.herd, scenario.home
    log_sizes, largest = [], 0
    give_up = time.monotonic() + 180 + scenario.count / 50
    unread = (
        "SELECT 1 FROM messages WHERE status IN ('new', 'claimed') AND to_agent != 'human' LIMIT 1"
    )
    while not scenario.is_calm or home.sql(unread):
        assert time.monotonic() < give_up, "the mail was not all read"
        for driver in filter(Future.done, drivers):
            driver.result()  # Only an error ends one.
        time.sleep(scenario.rng.uniform(0, 0.4))
        herd.tend()
        scenario.start_monitors()
        if herd.running("mail_sender") or scenario.blows < 4:
            scenario.misbehave()
        elif not scenario.is_calm:
            scenario.is_calm = True
        else:  # A killed reader's lease is five minutes long.
            home.sql("UPDATE messages SET lease_until = lease_from WHERE via = 'lease'")
        with suppress(FileNotFoundError):  # There is none while nobody has the database open.
            log_sizes.append(Path(f"{home.db}-wal").stat().st_size)
        for monitor in herd.running(MONITOR):
            with suppress(psutil.NoSuchProcess):
                largest = max(largest, psutil.Process(monitor.pid).memory_info().rss)
    return log_sizes, largest


def run(herd, count):
    home, state = herd.home, herd.home.db.parent
    state.mkdir()
    size = f"size={24 + count // 2000}m"
    subprocess.run(["mount", "-t", "tmpfs", "-o", size, "none", state], check=True)
    herd.at_exit.callback(subprocess.run, ["umount", "--lazy", state], check=True)
    scenario = Scenario(herd, count)
    with ThreadPoolExecutor(DRIVERS) as pool:
        shares = filter(None, (scenario.sessions[n::DRIVERS] for n in range(DRIVERS)))
        drivers = [pool.submit(scenario.drive, share) for share in shares]
        try:
            log_sizes, largest = _until_all_is_read(scenario, drivers)
        finally:
            scenario.is_over = True  # Or they would go on starting processes for ever.

    seen = scenario.seen.union(*(numbers for (numbers,) in herd.entries("seen")))
    assert seen == set(range(count)), f"lost: {sorted(set(range(count)) - seen)[:20]}"
    stored = home.sql(
        "SELECT count(*), count(DISTINCT body) FROM messages WHERE from_agent != 'bus'"
    )
    assert stored == [(count, count)]
    assert max(log_sizes) < 32 << 20 and largest < 32 << 20, (max(log_sizes), largest)
    return (
        f"{count:,} messages to {len(scenario.sessions)} sessions, none lost; "
        f"{len(herd.entries('refused'))} writes refused "
        f"by a full disk; largest WAL {max(log_sizes) >> 20} MB, largest monitor {largest >> 20} MB"
    )
