"""A git repository in a throwaway home, whose children are played."""

import json
import os
import shlex
from contextlib import suppress

import psutil

from tests.support.home import wait_until
from tests.support.played_child import Children

GIT = "git -c user.name=T -c user.email=t@example.org -c protocol.file.allow=always"
CHECK = "! grep BROKEN *.txt"
QUEUE = "--queue", "q", "--headless", "--even-if-failing"  # Only a job's check is to run.


class Repository:
    """The home has no git identity, as a new machine has none."""

    def __init__(self, home):
        self.home = home
        self.sh("git init -q -b main && echo fine > first.txt && commit")

    def sh(self, command, **options):
        functions = f'git() {{ command {GIT} "$@"; }}; commit() {{ git add -A; git commit -qm x; }}'
        done = self.home.run("sh", "-ec", f"{functions}\n{command}", **options)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def landings(self, branch="night"):
        return self.sh(f"git log --first-parent --format=%s main..{branch}").splitlines()

    def files(self, branch="night"):
        return self.sh(f"git ls-tree -r --name-only {branch}").split("\n")


class Project(Repository):
    def __init__(self, home):
        super().__init__(home)
        self.kids = Children(home)
        self.scratch = home.root / "scratch"
        """A check may write here, since a variable names it as a cache."""
        self.scratch.mkdir()
        home.env["TEST_CACHE"] = str(self.scratch)
        self.script, self.turns = self.kids.script, self.kids.turns

    def trust(self, toml):
        (self.home.project / "bus.toml").write_text(toml)
        self.home.bus("trust", "--yes")

    def gate(self, name):
        return Gate(self.scratch / name)

    def start(self, brief, *argv, name="kid", **options):
        """Delegates to a headless child, and returns the job's id."""
        started = self.home.bus("delegate", "--name", name, "--headless", brief, *argv, **options)
        return started["message"]["id"]

    def ended(self, job):
        """Returns the job once it has ended, and its supervisor has gone."""
        wait_until(lambda: not self.home.show(job).is_unfinished, f"#{job} to end")
        self.settle()
        return self.home.show(job)

    def run(self, brief, *argv, **options):
        return self.ended(self.start(brief, *argv, **options))

    def outcome(self, job):
        [found] = [m for m in self.home.log() if m.outcome and m.reply_to == job.id]
        return found.body

    def enqueue(self, body, **options):
        with self.home.api() as bus:
            return bus.enqueue("q", body, **options).id

    def pool(self, *argv, **options):
        """Starts a pool, and returns it once it serves."""
        return Pool(self.home.lines("bus", "work", *QUEUE, *argv, **options))

    def work(self, *argv, status=0, **options):
        """Runs a pool until the queue is empty, and returns its events."""
        command = "work", *QUEUE, "--until-empty", *argv
        return self.events(*command, status=status, **options)

    def events(self, *argv, status=0, **options):
        done = self.home.run("bus", *argv, **options)
        assert done.returncode == status, (done.stdout, done.stderr, self.home.errors())
        return [json.loads(line) for line in done.stdout.splitlines()]

    def leftovers(self):
        """Returns the folders beside the checkout, and bus's branches."""
        beside = self.home.project.parent.glob(f"{self.home.project.name}-*")
        branches = self.sh("git for-each-ref --format='%(refname:short)' refs/heads/bus")
        return sorted(folder.name for folder in beside) + branches.split()

    def processes(self, containing=""):
        """Returns the processes that have this home, which only this test can have started."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                is_ours = process.environ().get("HOME") == str(self.home.home)
                is_ours = is_ours and process.pid != os.getpid()
                if is_ours and containing in " ".join(process.cmdline()):
                    found.append(process)
        return found

    def supervisor(self):
        """Returns the one that has a job."""

        def has_a_job(process):
            with suppress(psutil.Error):
                return any(file.path == str(self.home.db) for file in process.open_files())

        [found] = wait_until(lambda: [*filter(has_a_job, self.processes("child.supervisor"))])
        return found

    def lander(self):
        [found] = wait_until(lambda: self.processes("landing.line"))
        return found

    def settle(self):
        wait_until(lambda: not self.processes("bus.workers."), "supervisors and landers to end")

    def close(self):
        for process in self.processes():
            with suppress(psutil.Error):
                process.kill()


class Gate:
    """As text, a shell command that stops until the test opens it."""

    def __init__(self, path):
        self._path = path

    def __str__(self):
        path = shlex.quote(str(self._path))
        return f"touch {path}.reached; until [ -e {path} ]; do sleep 0.02; done"

    def await_arrival(self):
        wait_until(self._path.with_suffix(".reached").exists, f"the gate {self._path.name}")

    def open(self):
        self._path.touch()


class Pool:
    def __init__(self, lines):
        self.process, self._lines = lines.process, lines
        self.serving = self.next("serving")

    def next(self, kind):
        while (event := json.loads(self._lines.next(30)))["event"] != kind:
            pass
        return event
