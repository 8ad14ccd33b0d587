"""The processes of one scenario, and the ways to kill them. All descend from this process."""

import ctypes
import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, closing, suppress

import apsw
import psutil

from tests.support.home import ROOT, wait_until

PR_SET_CHILD_SUBREAPER = 36


def actor(name, python=sys.executable):
    """The command that runs a function of `actors`, given the words that follow it."""
    code = f"import sys; sys.path[:0] = [{str(ROOT)!r}]; import scripts.stresses.actors as a"
    return [str(python), "-c", f"{code}; getattr(a, sys.argv[1])(*sys.argv[2:])", name]


class Herd:
    def __init__(self, home, rng):
        self.home, self.rng, self.kills = home, rng, 0
        self.ledger = home.root / "ledger"
        """Where actors record what they saw."""
        self.ledger.touch()
        home.env["LEDGER"] = str(self.ledger)
        self.members, self.at_exit = {}, ExitStack()
        self.died_by = {}
        """For each pid, a tick at or just before its death."""

    def __enter__(self):
        # What bus detaches is then adopted by this process, so no victim can be a stranger.
        assert ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
        return self

    def __exit__(self, *_):
        while left := self.descendants():
            for process in left:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self.at_exit.close()
        self.home.close()
        with suppress(ChildProcessError):
            while True:
                os.wait()

    def descendants(self, words="", of=None):
        """The live ones with these words in their command line."""
        found = []
        with suppress(psutil.NoSuchProcess):
            for process in (of or psutil.Process()).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    if process.status() != "zombie" and words in " ".join(process.cmdline()):
                        found.append(process)
        return found

    def until_alone(self):
        with suppress(TimeoutError):
            wait_until(lambda: not self.descendants())
        assert not (left := self.descendants()), f"left behind: {[p.cmdline() for p in left]}"

    def add(self, *argv, **options):
        """A member, which `tend` restarts until it ends by itself."""
        process = self.home.spawn(*argv, stderr=subprocess.PIPE, **options)
        self.members[process] = (argv, options)

    def tend(self):
        for process in [process for process in self.members if process.poll() is not None]:
            argv, options = self.members.pop(process)
            with process.stderr:
                assert process.returncode in (0, -signal.SIGKILL), process.stderr.read()
            if process.returncode:
                self.add(*argv, **options)

    def running(self, word):
        return [process for process in self.members if word in process.args]

    def entries(self, kind):
        with self.ledger.open() as lines:
            return [entry[1:] for entry in map(json.loads, lines) if entry[0] == kind]

    def pause(self, longest, home=None):
        """A random time, cut short just after a commit: a change made in two breaks there."""
        end = time.monotonic() + self.rng.uniform(0, longest)
        commits = 1 + int(self.rng.expovariate(1 / 5))
        with closing(apsw.Connection(str((home or self.home).db))) as database:
            database.set_busy_timeout(10_000)
            last = database.pragma("data_version")
            while commits and time.monotonic() < end:
                time.sleep(0.0002)
                version = database.pragma("data_version")
                commits, last = commits - (version != last), version

    def kill_one(self, among=None):
        victim = self.rng.choice(among or list(self.members))
        self.died_by.setdefault(victim.pid, time.monotonic_ns() // 1_000_000)
        with suppress(psutil.NoSuchProcess):
            victim.kill()
            self.kills += 1
        return victim

    def run_on_a_fuse(self, steps, *argv, **options):
        """Runs a `bus` command that is killed if it takes more than a random number of `steps`."""
        fuse = ROOT / "scripts" / "stresses" / "fuse.py"
        done = self.home.run(
            sys.executable, "-I", fuse, self.rng.randint(1, steps), *argv, **options
        )
        assert done.returncode in (0, -signal.SIGKILL), (argv, done.stdout, done.stderr)
        self.kills += done.returncode != 0
        return done


def check_integrity(home):
    """What must hold of any bus, whatever has been killed."""
    assert home.sql("PRAGMA integrity_check") == [("ok",)]
    assert home.sql("PRAGMA foreign_key_check") == []
    counted = home.sql("SELECT to_agent, status, count(*) FROM messages GROUP BY 1, 2")
    assert home.sql("SELECT * FROM tallies WHERE total != 0") == counted
    # A hook whose host died before giving it the event says so, and that is right.
    faults = re.findall(r".*(?:Error\((?!.*char 0)|locked).*", home.errors())
    assert not faults, faults[-10:]
