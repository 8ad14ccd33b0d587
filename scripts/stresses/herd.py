"""Processes that are killed and restarted, and the ledger in which they record what they saw."""

import json
import subprocess
import sys
import time

from tests.rig.home import ROOT


class Herd:
    def __init__(self, home, rng):
        self.home, self.rng, self.kills = home, rng, 0
        self.ledger = home.root / "ledger"
        self.ledger.touch()
        home.env["LEDGER"] = str(self.ledger)
        self.members = {}
        self.died_by = {}
        """For each pid, a tick at or just before its death."""

    def add(self, actor, *arguments, python=sys.executable):
        """`actor` names a function of `actors`. It is restarted until it returns."""
        code = "import sys, scripts.stresses.actors as a; getattr(a, sys.argv[1])(*sys.argv[2:])"
        self.add_command(python, "-c", code, actor, *arguments, cwd=ROOT)

    def add_command(self, *argv, **options):
        process = self.home.spawn(*argv, stderr=subprocess.PIPE, **options)
        self.members[process] = (argv, options)
        return process

    def kill_one(self, among=None):
        victim = self.rng.choice(among or list(self.members))
        self.died_by.setdefault(victim.pid, time.monotonic_ns() // 1_000_000)
        victim.kill()
        self.kills += 1

    def tend(self):
        for process in [process for process in self.members if process.poll() is not None]:
            argv, options = self.members.pop(process)
            with process.stderr:
                assert process.returncode in (0, -9), process.stderr.read()
            if process.returncode:
                self.add_command(*argv, **options)

    def running(self, word):
        return [process for process in self.members if word in process.args]

    def entries(self, kind):
        with self.ledger.open() as lines:
            return [entry[1:] for entry in map(json.loads, lines) if entry[0] == kind]


def check_integrity(home):
    assert home.sql("PRAGMA integrity_check") == [("ok",)]
    counted = home.sql("SELECT to_agent, status, count(*) FROM messages GROUP BY 1, 2")
    assert home.sql("SELECT * FROM tallies WHERE total != 0") == counted
