"""Mail to many sessions, with everything going wrong at once.

Senders, readers, hooks, monitors and hosts are killed; the disk fills; the date jumps by days in
both directions; and some commands see the state folder read-only, as from a sandbox.
"""

import json
import os
import re
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil

from scripts.stresses.herd import Herd, check_integrity
from tests.rig.home import Transcript

SENDERS = 4
DRIVERS = 3
MONITOR = "import bus.wake.monitor as monitor; monitor.main('monitor')"

# Stands in for Python, with the date moved by the number of days that a file gives.
JUMPY_PYTHON = """#!{python}
import os, sys, time
true = time.time_ns
time.time_ns = lambda: true() + int(os.readlink({days!r})) * 86400 * 10**9
code, *sys.argv[1:] = sys.argv[sys.argv.index("-c") + 1 :]
sys.path.insert(0, "")
exec(code)
"""


class Scenario:
    def __init__(self, home, options, rng):
        self.home, self.rng, self.count = home, rng, options.messages
        self.herd, self.seen = Herd(home, rng), set()
        self.is_calm = self.is_over = False
        self.hook_kills = 0
        self.days, self.python = home.root / "days", home.root / "python"
        self.jump(0)
        self.python.write_text(JUMPY_PYTHON.format(python=sys.executable, days=str(self.days)))
        self.python.chmod(0o755)

        self.sessions = [home.session(f"box{n}", armed=True) for n in range(options.monitors)]
        self.transcripts = {s: Transcript(s, clock=self.date) for s in self.sessions}
        self.unmonitored = list(self.sessions)
        self.start_monitors()
        boxes = options.monitors + 2
        for name in (f"box{boxes - 1}", f"box{boxes - 2}"):
            home.register(name)
            self.herd.add("reader", name, python=self.python)
        for number in range(SENDERS):
            home.register(name := f"sender{number}")
            self.herd.add(
                "mail_sender", name, number, self.count, SENDERS, boxes, python=self.python
            )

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
                output, self.hook_kills = b"", self.hook_kills + 1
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
            self.herd.add_command(self.python, "-c", MONITOR, env=env, stdout=subprocess.DEVNULL)

    def misbehave(self):
        herd, rng, ballast = self.herd, self.rng, self.home.db.parent / "ballast"
        chance = rng.random()
        herd.kill_one(
            herd.running("mail_sender") + herd.running("reader") if chance < 0.5 else None
        )
        if chance < 0.04 or herd.kills == 2:
            self.jump(rng.randint(-3, 3))
        elif chance < 0.08 or herd.kills == 3:
            self.home.run("sh", "-c", f"cat /dev/zero > {ballast}")
            time.sleep(0.5)
            ballast.unlink()
        elif chance < 0.12 or herd.kills == 4:
            send = "mount --bind -o ro ~/.bus ~/.bus && exec bus send --to box0 -- -1"
            assert "cannot write to" in self.home.run("unshare", "-m", "sh", "-c", send).stderr


def run(home, options, rng):
    state = home.db.parent
    state.mkdir()
    size = f"size={24 + options.messages // 2000}m"
    subprocess.run(["mount", "-t", "tmpfs", "-o", size, "none", state], check=True)
    try:
        return _run(Scenario(home, options, rng))
    finally:
        home.close()
        subprocess.run(["umount", "--lazy", state], check=True)


def _run(scenario):
    home, herd = scenario.home, scenario.herd
    drivers = [
        threading.Thread(target=scenario.drive, args=[scenario.sessions[n::DRIVERS]], daemon=True)
        for n in range(DRIVERS)
    ]
    for driver in drivers:
        driver.start()
    log_sizes, largest = [], 0
    give_up = time.monotonic() + 180 + scenario.count / 50
    unread = (
        "SELECT 1 FROM messages WHERE status IN ('new', 'claimed') AND to_agent != 'human' LIMIT 1"
    )
    while not scenario.is_calm or home.sql(unread):
        assert time.monotonic() < give_up, "the mail was not all read"
        assert all(driver.is_alive() for driver in drivers)
        time.sleep(scenario.rng.uniform(0, 0.4))
        herd.tend()
        scenario.start_monitors()
        if herd.running("mail_sender"):
            scenario.misbehave()
        elif not scenario.is_calm:
            scenario.is_calm = True
        else:  # A killed reader's lease is five minutes long.
            home.sql("UPDATE messages SET lease_until = lease_from WHERE via = 'lease'")
        log_sizes.append(Path(f"{home.db}-wal").stat().st_size)
        for monitor in herd.running(MONITOR):
            largest = max(largest, psutil.Process(monitor.pid).memory_info().rss)
    scenario.is_over = True
    for driver in drivers:
        driver.join()

    seen = scenario.seen.union(*(numbers for (numbers,) in herd.entries("seen")))
    assert seen == set(range(scenario.count)), (
        f"lost: {sorted(set(range(scenario.count)) - seen)[:20]}"
    )
    stored = home.sql(
        "SELECT count(*), count(DISTINCT body) FROM messages WHERE from_agent != 'bus'"
    )
    assert stored == [(scenario.count, scenario.count)]
    assert "Error(" not in home.errors() and "locked" not in home.errors(), home.errors()[-2000:]
    check_integrity(home)
    assert max(log_sizes) < 32 << 20 and largest < 32 << 20, (max(log_sizes), largest)
    return (
        f"{scenario.count:,} messages to {len(scenario.sessions)} sessions, none lost; "
        f"{herd.kills + scenario.hook_kills} kills, {len(herd.entries('refused'))} writes refused "
        f"by a full disk; largest WAL {max(log_sizes) >> 20} MB, largest monitor {largest >> 20} MB"
    )
