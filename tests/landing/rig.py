"""Plays a supervisor's part by hand, so that the lander runs on git and a database alone."""

from dataclasses import replace

import pytest

from bus.messages import candidates, children, reports, states, storage
from bus.workers.commands import Runner
from bus.workers.landing import approvals, branches, commits, hand_in
from bus.workers.landing import record as records
from bus.workers.landing.lander import Lander
from bus.workers.landing.terms import LandingTerms
from bus.workers.project import BATCH
from bus.workers.worktrees import catch_up, removal, setup
from bus.workers.worktrees import worktree as worktrees
from tests.workers.project import Repository

LINE = "line"


class Desk(Repository):
    def __init__(self, home, bus):
        super().__init__(home)
        self.bus, self.store, self.root = bus, bus.store, str(home.project)
        self.terms = LandingTerms(folder=self.root, root=self.root, has_worktree=True)
        self.set(into="night", source="refs/heads/main", check_timeout=60_000, batch=BATCH)

    def set(self, **terms):
        self.terms = replace(self.terms, **terms)

    def job(self, script="", body="Do it.", **draft):
        """Starts a job, whose child has run the script."""
        return Job(self, body, draft).run(script)

    def land_and_die(self):
        """The lander dies just after it has moved the branch."""
        land = branches.land

        def die(*arguments):
            land(*arguments)
            raise SystemExit

        with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit):
            patch.setattr(branches, "land", die)
            self.land()

    def land(self):
        """Runs the lander until its line is empty, or has to wait."""
        lander = Lander(self.store, LINE, self.home.env)
        while candidates.in_line(self.store, LINE):
            if not lander.step():
                return False
        return True

    def do(self, script, **options):
        """Returns a job that has been handed in, and been to the lander."""
        job = self.job(script, **options).hand_in()
        self.land()
        return job

    def approve(self, job):
        """As `bus approve`, but starts no lander."""
        with self.store.signals.listen(candidates.topic(LINE), candidates.LANDER):
            approvals.approve(self.store, job.id, approvals.find(self.store, job.id).shown)

    def counter(self, name):
        """Returns a command, and a function that says how often it has run."""
        (path := self.home.root / name).touch()
        return f"echo >> {path}", lambda: len(path.read_text())


class Job:
    def __init__(self, desk, body, draft):
        self._desk, store = desk, desk.store
        self.id = desk.bus.enqueue("q", body, **draft).id
        desk.home.register(f"kid-{self.id}")
        self._child = desk.bus.agent(f"kid-{self.id}")
        desk.set(signing=commits.signing_in(desk.root))
        terms = desk.terms
        base = branches.tip(terms) if terms.into else desk.sh("git rev-parse HEAD")
        with worktrees.added(desk.root, f"{self.id}", base, terms.into, with_hooks=False) as made:
            self.worktree, self.folder = made, made.folder
            self.not_copied = setup.copy_ignored(made, terms.include)
        self._set_up()
        with store.write():
            states.assign(store, self.id, self._child)
            children.add(
                store,
                self.id,
                self._child.agent_id,
                "human",
                1,
                "landed" if terms.into else "checked",
            )
            reports.add(store, self.id, seconds=0)
            hand_in.begin_try(store, storage.get(store, self.id), terms, LINE, made)

    def _set_up(self):
        setup.run_if_due(self.worktree, self._desk.terms.setup, Runner(self._desk.home.env, 60_000))

    def sh(self, script):
        return self._desk.sh(script, cwd=self.folder)

    def run(self, script):
        self.sh(script)
        return self

    def hand_in(self, words="Done."):
        reply = children.Submission(body=words, subject=None, key=None, failed=False)
        work = hand_in.take(self.worktree, reply, 0)
        with self._desk.store.write() as store:
            hand_in.queue(store, self.record, self._child.agent_id, work)
        return self

    def catch_up(self):
        """Returns the paths that conflict."""
        setup.ask_for_another(self.worktree)
        conflicts = catch_up.onto(self.worktree, branches.tip(self._desk.terms))
        self._set_up()
        return conflicts

    def again(self, script=""):
        self.run(script).hand_in()
        self._desk.land()
        return self

    def tidy(self):
        """Returns the paths for which its worktree is kept."""
        return removal.remove_if_landed(worktrees.find(self._desk.root, self.folder))

    @property
    def message(self):
        with self._desk.store.read() as store:
            return storage.get(store, self.id)

    @property
    def record(self):
        return records.of(self._desk.store, storage.get(self._desk.store, self.id))

    @property
    def state(self):
        """Its candidate's state, or else its own."""
        job, candidate = self.message, candidates.of(self._desk.store, self.id)
        return candidate.state if candidate and job.via == "checking" else job.status

    @property
    def faults(self):
        return "\n".join(self.record.faults)

    @property
    def report(self):
        return self.message.report
