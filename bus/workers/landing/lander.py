"""Takes candidates through their gates and their check, and moves their branch.

1. It acts only on records, and on commits. A row says no more than whose turn it is.
2. The commit that is checked is the commit that lands, on the tip that it was made for.
3. A commit is recorded before the branch moves to it, and the job ends in the same transaction
   as the move. So the lander can be killed at any moment, and no job lands twice or once cancelled.
4. A job is blamed only for its own change. If the trouble is the branch's or bus's, it stalls.
"""

from contextlib import suppress
from typing import Any

from bus import text
from bus.agents import registry
from bus.drain import frame
from bus.errors import BusError, StoreError
from bus.messages import candidates, children, finish, reports, storage
from bus.store import error_log
from bus.store.database import Store
from bus.system import git
from bus.workers.commands import Result
from bus.workers.landing import (
    branches,
    commits,
    gates,
    hand_in,
    own_branch,
    second_reader,
    staging,
    verdicts,
)
from bus.workers.landing import record as records
from bus.workers.landing.gates import changed_tests, no_change, protected
from bus.workers.landing.gates.base import Change, Finding
from bus.workers.landing.record import JobRecord
from bus.workers.landing.staging import Staging
from bus.workers.landing.terms import LandingTerms
from bus.workers.landing.verdicts import WithdrawnError
from bus.workers.worktrees import changes, repository, snapshots
from bus.workers.worktrees import worktree as worktrees

_PASSED = {"passed": True, "rounds": 1, "output": ""}


class _StalledError(BusError):
    """No work can land until the person has mended something."""


def checked_out_in(terms: LandingTerms) -> str | None:
    """Returns a folder of the user's in which the branch to land on is checked out."""
    if not (terms.root and terms.into):
        return None
    folders = {*repository.checkouts_of(terms.root, terms.into)}
    return min(folders - {staging.folder_of(terms.root)}, default=None)


class Lander:
    def __init__(self, store: Store, line: str, env: dict[str, str]) -> None:
        self._store, self._line, self._env = store, line, env
        self._failing: dict[str, Result] = {}
        """The tips and bases on which the check has failed."""

    def land(self, jobs: list[int]) -> bool:
        """Deals with each job's candidate in turn. Returns False if some have to wait."""
        return all([self._deal_with(job) for job in jobs])  # noqa: C419

    def _deal_with(self, job: int) -> bool:
        store = self._store
        if not (record := self._start(job)):
            return True
        try:
            try:
                return _Landing(store, record, self._env, self._failing).run()
            except (StoreError, WithdrawnError):
                raise
            except Exception as error:
                if not isinstance(error, BusError):
                    error_log.write_error(store.path, f"lander of #{job}", error)
                why = str(error) if isinstance(error, _StalledError) else None
                with verdicts.deciding(store, record) as message:
                    verdicts.stall(store, message, why or f"bus could not land it: {error}")
        except WithdrawnError:
            pass
        return True

    def _start(self, job: int) -> JobRecord | None:
        with self._store.write(durable=False) as store:
            if job not in candidates.in_line(store, self._line):
                return None
            record, child = records.of(store, storage.get(store, job)), children.of_job(store, job)
            if not (record and record.work and record.line == self._line and child) or child.stop:
                candidates.remove(store, job)
                return None
            candidates.change(store, job, "start")
            return record


class _Landing:
    """One candidate's way from its gates to its branch."""

    def __init__(
        self, store: Store, record: JobRecord, env: dict[str, str], failing: dict[str, Result]
    ) -> None:
        assert record.work
        self._store, self._record, self._env, self._failing = store, record, env, failing
        self._terms, self._work, self._root = record.terms, record.work, f"{record.terms.root}"
        self._worktree = worktrees.find(self._root, record.worktree) if record.worktree else None

    def run(self) -> bool:
        """Returns False if it has to wait for its branch."""
        terms, work, landing = self._terms, self._work, self._record.landing
        if not (work.base and work.commit):
            self._check_in_place()
        elif terms.into and landing and branches.has_landed(terms, landing):
            self._accept(git.run(self._root, "rev-parse", f"{landing}^"), landing)
        elif not repository.commit(self._root, work.commit):  # git has pruned it.
            self._ask_again()
        elif work.in_submodules and terms.is_checked:
            self._fail_for(work.in_submodules)
        elif self._passes_the_gates(work.base, work.commit):
            if terms.into:
                return self._land()
            self._keep_on_its_own_branch(work.base)
        return True

    def _look(self) -> None:
        with suppress(StoreError), self._store.read() as store:  # The database may come back.
            verdicts.require_current(store, self._record)

    def _ask_again(self) -> None:
        with verdicts.deciding(self._store, self._record):
            verdicts.ask_again(self._store, self._record)

    def _fail_for(self, submodules: list[str]) -> None:
        why = (
            f"it has work in the submodule {text.line(', '.join(submodules))} that exists nowhere "
            "else, so nothing was landed; commit and push that, then retry"
        )
        with verdicts.deciding(self._store, self._record) as job:
            self._record.take_back()
            finish.fail(self._store, job, why)

    def _passes_the_gates(self, base: str, commit: str) -> bool:
        """These need no check. If they send the work back, known questions go with it."""
        change = Change(self._root, base, commit)
        found = self._unapproved(gates.findings(change))
        if found and self._terms.is_checked:
            found += protected.find(change, self._terms)
        return not found or self._judge(found)

    def _passes_the_later_gates(self, stage: Staging, base: str, commit: str) -> bool:
        """For work that has passed its check. False also means that it now waits for a reviewer."""
        terms, record, work = self._terms, self._record, self._work

        def passes(commit: str, *, is_fresh: bool) -> bool:
            if (content := f"{work.content}") not in record.old_tests:
                if is_fresh:
                    stage.remove()
                record.old_tests = {content: stage.check(commit, base).passed}
            return record.old_tests[content]

        change = Change(self._root, base, commit)
        found = protected.find(change, terms) + changed_tests.find(change, terms, passes)
        if terms.into:  # Of its own change: another job may have landed the same.
            found += no_change.find(Change(self._root, f"{work.base}", f"{work.commit}"))
        if not self._judge(found):
            return False
        if is_due := second_reader.is_due(record):
            with verdicts.deciding(self._store, record):
                candidates.change(self._store, record.job, "review")
        return not is_due

    def _unapproved(self, findings: list[Finding]) -> list[Finding]:
        return [finding for finding in findings if finding.key not in self._record.approved]

    def _judge(self, findings: list[Finding]) -> bool:
        with verdicts.deciding(self._store, self._record) as job:
            return verdicts.judge(self._store, job, self._record, self._unapproved(findings))

    def _land(self) -> bool:
        terms, record = self._terms, self._record
        while not self._is_checked_out():
            with staging.turn(terms, self._env, self._look) as stage:
                tip = branches.tip(terms)
                self._require_a_sound_tip(stage, tip)
                try:
                    commit = self._stack(stage, tip)
                except staging.ConflictError:
                    with verdicts.deciding(self._store, record) as job:
                        record.conflicts += 1
                        verdicts.send_back(self._store, job, record, [])
                    return True
                if not (
                    self._passes(stage, tip, commit)
                    and self._passes_the_later_gates(stage, tip, commit)
                ):
                    return True
                if not self._is_checked_out() and self._accept(tip, commit, stage):
                    return True
        return False

    def _is_checked_out(self) -> bool:
        """Also tells the person, once. bus never changes a checkout, so the job must wait."""
        if folder := checked_out_in(self._terms):
            with verdicts.deciding(self._store, self._record) as job:
                words = frame.checked_out(job, f"{self._terms.into}", folder)
                verdicts.tell(self._store, job, words, "checked out")
        return bool(folder)

    def _require_a_sound_tip(self, stage: Staging, tip: str) -> None:
        terms = self._terms
        if terms.check and not branches.is_ours(terms, tip) and not self._is_sound(stage, tip):
            raise _StalledError(
                f"{terms.into} was moved to {tip[:10]} by someone else, and the check fails there; "
                f"mend that, and run this again. Its output ends: "
                f"{text.line(self._failing[tip].output[-600:], 600)}"
            )

    def _is_sound(self, stage: Staging, commit: str) -> bool:
        """Whether the check passes on a commit that has none of this job's work."""
        if branches.has_passed(self._terms, commit):
            return True
        if commit not in self._failing and not (result := stage.check(commit, commit)).passed:
            self._failing[commit] = result
        return commit not in self._failing

    def _stack(self, stage: Staging, tip: str) -> str:
        """Returns the commit that would land on the tip, or the tip if the work changes nothing."""
        root, record, work = self._root, self._record, self._work
        assert work.base and work.commit
        if record.landing and repository.commit(root, f"{record.landing}^") == tip:
            return record.landing
        if work.base == tip:
            tree = repository.tree(root, work.commit)
        else:
            tree = stage.merged(tip, work.base, work.commit)
        if tree == repository.tree(root, tip):
            return tip
        return self._recorded(commits.make(record, tree, tip))

    def _recorded(self, commit: str) -> str:
        with verdicts.deciding(self._store, self._record):
            self._record.landing = commit
            self._record.save()
        return commit

    def _keep_on_its_own_branch(self, base: str) -> None:
        terms, record, worktree = self._terms, self._record, self._worktree
        if not worktree:
            raise _StalledError(f"its worktree {record.worktree} is gone; run it again")
        commit = record.landing or self._recorded(own_branch.commit_for(record, worktree))
        if terms.is_checked:
            with staging.turn(terms, self._env, self._look) as stage:
                if not (
                    self._passes(stage, base, commit)
                    and self._passes_the_later_gates(stage, base, commit)
                ):
                    return
        if repository.tip(self._root, worktree.branch) in (self._work.branch_tip, commit):
            self._accept(base, commit)
        else:  # A person has committed there since.
            self._ask_again()

    def _check_in_place(self) -> None:
        terms, store, record = self._terms, self._store, self._record
        with staging.turn(terms, self._env, self._look) as stage:
            now = record.before and snapshots.tree_of(self._root)
            result = stage.check_in_place()
            with verdicts.deciding(store, record) as job:
                child = children.of_job(store, job.id)
                agent = child and registry.get(store, child.agent_id)
                if agent and agent.is_live and agent.activity_at != self._work.turn:
                    return verdicts.ask_again(store, record)  # Its files may have changed.
                if result.passed:
                    self._report_check(result)
            if not result.passed:
                # If the checkout has ignored files, the check may fail in staging for want of them.
                can_try_the_base = terms.root and not repository.has_other_files(terms.root)
                return self._refuse(stage, terms.source if can_try_the_base else None, result)
            if record.before and now and now != record.before:
                base = repository.new_commit(self._root, record.before, [], "Before")
                commit = repository.new_commit(self._root, now, [base], "Handed in")
                if not self._passes_the_later_gates(stage, base, commit):
                    return None
            with verdicts.deciding(store, record) as job:
                return verdicts.accept(store, job, record)

    def _passes(self, stage: Staging, base: str, commit: str) -> bool:
        """Checks the commit, unless it was made for this work and has passed already."""
        terms = self._terms
        if not terms.check or (
            commit == self._record.landing and branches.has_passed(terms, commit)
        ):
            return True
        if not (result := stage.check(commit, base)).passed:
            self._failing |= {commit: result} if commit == base else {}
            self._refuse(stage, base, result)
            return False
        with verdicts.deciding(self._store, self._record):
            self._report_check(result)
        return True

    def _refuse(self, stage: Staging, base: str | None, result: Result) -> None:
        record = self._record
        if record.base is None:
            base = base and repository.commit(self._root, base)
            is_sound = base and self._is_sound(stage, base)
            record.base = "unknown" if not base else "passes" if is_sound else "fails"
        unseen = self._work.left_behind, self._work.from_setup
        fault = frame.check_failed(result.output, record.base == "fails", *unseen)
        is_in_place = self._terms.root and not self._work.commit
        left = snapshots.tree_of(self._root) if is_in_place else None
        with verdicts.deciding(self._store, record) as job:
            record.note_failure(left)
            self._report_check(result)
            verdicts.send_back(self._store, job, record, [fault])

    def _report_check(self, result: Result) -> None:
        record = self._record
        rounds = record.earlier_failures + record.failures + result.passed
        check = {"passed": result.passed, "rounds": rounds, "output": result.output}
        base = {f"base_{record.base}": True} if record.base in ("fails", "unknown") else {}
        reports.update(self._store, record.job, check=check | base)

    def _accept(self, old: str, new: str, stage: Staging | None = None) -> bool:
        """Moves the branch and ends the job. Returns False if the branch is no longer at `old`.

        With no `stage`, a branch that work lands on has been moved already.
        """
        store, record, terms, worktree = self._store, self._record, self._terms, self._worktree
        count = int(git.run(self._root, "rev-list", "--count", "--no-merges", f"{old}..{new}"))
        facts: dict[str, Any] = {
            "commits": count,
            "head": new,
            **changes.size(self._root, old, new),
        }
        facts |= {"uncommitted": self._work.in_submodules, "ignored": self._work.left_behind}
        if terms.into:
            facts |= {"into": terms.into, "landed": new if count else None}
        facts |= {"check": _PASSED} if self._passed_in_another_job(new) else {}
        facts |= {"unsigned": True} if record.is_unsigned and count else {}
        patch = hand_in.patch(self._root, old, new)
        with verdicts.deciding(store, record) as job:
            if not terms.into:
                assert worktree
                own_branch.move(worktree, self._work.branch_tip, new, [])
            elif stage and not self._move(old, new, stage):
                return False
            elif worktree:
                worktree.landed = self._work.commit
                worktree.save()
            hand_in.report(store, job.id, patch, facts)
            verdicts.accept(store, job, record)
        return True

    def _passed_in_another_job(self, commit: str) -> bool:
        """Whether the commit passed for a job that this one retries, whose report has that."""
        with self._store.read() as store:
            is_reported = (reports.of(store, self._record.job).get("check") or {}).get("passed")
        return not is_reported and branches.has_passed(self._terms, commit)

    def _move(self, old: str, new: str, stage: Staging) -> bool:
        into = f"{self._terms.into}"
        try:
            if new != old:
                branches.land(self._terms, old, new, stage.locks)
        except git.GitError:
            if repository.tip(self._root, into) == old:
                raise
            return False
        return new != old or repository.tip(self._root, into) == old
