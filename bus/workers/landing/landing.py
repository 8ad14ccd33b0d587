"""One candidate's steps from its gates to its end, whether or not it shares its check."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from bus import text
from bus.drain import frame
from bus.errors import BusError, StoreError
from bus.messages import candidates, finish, reports
from bus.messages.model import Message
from bus.store import error_log
from bus.store.database import Store
from bus.system import git
from bus.workers.commands import Result
from bus.workers.landing import branches, gates, hand_in, second_reader, staging, verdicts
from bus.workers.landing.gates import changed_tests, no_change, protected, stashes
from bus.workers.landing.gates.base import Change, Finding
from bus.workers.landing.record import JobRecord
from bus.workers.landing.staging import Staging
from bus.workers.landing.verdicts import WithdrawnError
from bus.workers.worktrees import changes, repository, snapshots
from bus.workers.worktrees import worktree as worktrees

_PASSED = {"passed": True, "rounds": 1, "output": ""}


class StalledError(BusError):
    """No work can land until the person has mended something."""


@contextmanager
def stalling(landings: list["Landing"]) -> Iterator[None]:
    """If the block raises, these jobs stall. If one is withdrawn, the block just ends."""
    try:
        yield
    except WithdrawnError:
        pass
    except StoreError:
        raise
    except Exception as error:
        store = landings[0].store
        if not isinstance(error, BusError):
            error_log.write_error(store.path, f"lander of #{landings[0].job}", error)
        why = str(error) if isinstance(error, StalledError) else f"bus could not land it: {error}"
        for landing in landings:
            with suppress(WithdrawnError), landing.deciding() as job:
                verdicts.stall(store, job, why)


class Landing:
    def __init__(self, store: Store, record: JobRecord, failing: dict[str, Result]) -> None:
        """`failing` has the tips and bases on which the check is known to fail."""
        assert record.work
        self.store, self.record, self.job, self._failing = store, record, record.job, failing
        self.terms, self.work, self.root = record.terms, record.work, f"{record.terms.root}"
        self.worktree = worktrees.find(self.root, record.worktree) if record.worktree else None
        self.change = Change(self.root, f"{self.work.base}", f"{self.work.commit}")
        """As its child handed it in. Only work in a worktree has one."""
        self.must_be_alone = bool(record.failed_contents)

    def may_share_a_check_with(self, other: "Landing") -> bool:
        """Work that has yet to be reviewed would void the check of work that is ready to land."""
        is_as_far = second_reader.is_due(self.record) == second_reader.is_due(other.record)
        return self.terms == other.terms and is_as_far and not self.must_be_alone

    def deciding(self) -> AbstractContextManager[Message]:
        return verdicts.deciding(self.store, self.record)

    def look(self) -> None:
        """Raises `WithdrawnError` if the work is no longer wanted."""
        with suppress(StoreError), self.store.read() as store:  # The database may come back.
            verdicts.require_current(store, self.record)

    def is_admitted(self) -> bool:
        """Settles what needs no check. Returns whether the work is still to be checked."""
        terms, work, landed = self.terms, self.work, self.record.landing
        if not work.commit:
            return True
        if terms.into and landed and branches.has_landed(terms, landed):
            end = self.ending(git.run(self.root, "rev-parse", f"{landed}^"), landed)
            with self.deciding():
                end()
            return False
        with self.store.write(durable=False) as store:
            candidates.change(store, self.job, "go_on")
        if not repository.commit(self.root, work.commit):  # git has pruned it.
            self.ask_again()
        elif work.in_submodules and terms.is_checked:
            self._fail_for(work.in_submodules)
        else:
            return self._passes_the_gates()
        return False

    def ask_again(self) -> None:
        with self.deciding():
            verdicts.ask_again(self.store, self.record)

    def _fail_for(self, submodules: list[str]) -> None:
        why = (
            f"it has work in the submodule {text.line(', '.join(submodules))} that exists nowhere "
            "else, so nothing was landed; commit and push that, then retry"
        )
        with self.deciding() as job:
            self.record.take_back()
            finish.fail(self.store, job, why)

    def _passes_the_gates(self) -> bool:
        """These need no check. If they send the work back, known questions go with it."""
        found = self._unapproved(
            gates.findings(self.change) + stashes.find(self.change, self.record.stashes)
        )
        if found and self.terms.is_checked:
            found += protected.find(self.change, self.terms)
        return not found or self._judge(found)

    def passes_the_later_gates(
        self, stage: Staging, change: Change, *, is_on_the_tip: bool = True
    ) -> bool:
        """For work that has passed its check. False also means that it now waits for a reviewer."""
        terms, record, content = self.terms, self.record, f"{self.work.content}"

        def old_tests_pass(old: changed_tests.OldTests) -> bool:
            if content in record.old_tests:
                return record.old_tests[content]
            passes = old.pass_in(stage)
            if is_on_the_tip:  # Else that may be owed to work below it, which may never land.
                record.old_tests = {content: passes}
            return passes

        found = protected.find(change, terms) + changed_tests.find(change, terms, old_tests_pass)
        if terms.into:  # Of its own change: another job may have landed the same.
            found += no_change.find(self.change)
        if not self._judge(found):
            return False
        if is_due := second_reader.is_due(record):
            with self.deciding():
                candidates.change(self.store, self.job, "review")
        return not is_due

    def _unapproved(self, findings: list[Finding]) -> list[Finding]:
        return [finding for finding in findings if finding.key not in self.record.approved]

    def _judge(self, findings: list[Finding]) -> bool:
        with self.deciding() as job:
            return verdicts.judge(self.store, job, self.record, self._unapproved(findings))

    def waits_for_its_branch(self) -> bool:
        """Also tells the person, once. bus never changes a checkout, so the job must wait."""
        folder = staging.checked_out_in(self.terms)
        if folder != reports.of(self.store, self.job).get("checked_out"):
            with self.deciding() as job:
                reports.update(self.store, self.job, checked_out=folder)
                if folder:
                    words = frame.checked_out(job, f"{self.terms.into}", folder)
                    verdicts.tell(self.store, job, words, "checked out")
        return bool(folder)

    def send_back_for_a_conflict(self) -> None:
        with self.deciding() as job:
            self.record.conflicts += 1
            verdicts.send_back(self.store, job, self.record, [])

    def recorded(self, commit: str) -> str:
        with self.deciding():
            self.record.landing, self.record.passed_in = commit, None
            self.record.save()
        return commit

    def failure_of(self, stage: Staging, commit: str) -> Result | None:
        """Returns how the check fails, if it does, on a commit that has none of this job's work."""
        if branches.has_passed(self.terms, commit):
            return None
        if commit not in self._failing and not (result := stage.judge(commit, commit)).passed:
            self._failing[commit] = result
        return self._failing.get(commit)

    def passes(self, stage: Staging, base: str, commit: str) -> bool:
        """Checks the job alone, and sends it back if that fails."""
        if not self.terms.check or self.has_passed_in(commit):
            return True
        if (result := stage.judge(commit, base)).passed:
            self.note_a_pass(commit, result)
        else:
            self._failing |= {commit: result} if commit == base else {}
            self.refuse(stage, base, result)
        return result.passed

    def has_passed_in(self, commit: str) -> bool:
        return commit == self.record.passed_in and branches.has_passed(self.terms, commit)

    def note_a_pass(self, commit: str, result: Result) -> None:
        with self.deciding():
            self.record.passed_in = commit
            self.record.save()
            self.report_check(result)

    def refuse(self, stage: Staging, base: str | None, result: Result) -> None:
        """Sends the job back for a failed check. `base` is the commit without its work."""
        record = self.record
        if record.base is None:
            base = base and repository.commit(self.root, base)
            is_sound = base and not self.failure_of(stage, base)
            record.base = "unknown" if not base else "passes" if is_sound else "fails"
        unseen = self.work.left_behind, self.work.from_setup
        fault = frame.check_failed(result.output, record.base == "fails", *unseen)
        is_in_place = self.terms.root and not self.work.commit
        left = snapshots.tree_of(self.root) if is_in_place else None
        with self.deciding() as job:
            record.note_failure(left)
            self.report_check(result)
            verdicts.send_back(self.store, job, record, [fault])

    def report_check(self, result: Result) -> None:
        record = self.record
        rounds = record.earlier_failures + record.failures + result.passed
        check = {"passed": result.passed, "rounds": rounds, "output": result.output}
        base = {f"base_{record.base}": True} if record.base in ("fails", "unknown") else {}
        reports.update(self.store, self.job, check=check | base)

    def ending(self, old: str, new: str) -> Callable[[], None]:
        """Returns what ends the job, whose work lies between those commits.

        It reads git now, so that the transaction in which the branch moves is short.
        """
        store, record, terms, work = self.store, self.record, self.terms, self.work
        count = int(git.run(self.root, "rev-list", "--count", "--no-merges", f"{old}..{new}"))
        facts: dict[str, Any] = {"commits": count, "head": new}
        facts |= changes.size(self.root, old, new)
        facts |= {"uncommitted": work.in_submodules, "ignored": work.left_behind}
        facts |= {"into": terms.into, "landed": new if count else None} if terms.into else {}
        facts |= {"unsigned": True} if record.is_unsigned and count else {}
        facts |= self._facts_of_the_check(new)
        patch = hand_in.patch(self.root, old, new)

        def end() -> None:
            job = verdicts.require_current(store, record)
            if terms.into and self.worktree:
                self.worktree.landed = work.commit
                self.worktree.save()
            hand_in.report(store, self.job, patch, facts)
            verdicts.accept(store, job, record)

        return end

    def _facts_of_the_check(self, commit: str) -> dict[str, Any]:
        """The pass may be in the report of a job that this one retries, and not in its own."""
        if not (checked := self.record.passed_in):
            return {}
        with self.store.read() as store:
            check = reports.of(store, self.job).get("check") or {}
        shared = {"commit": checked} if checked != commit else {}
        return {"check": (check if check.get("passed") else _PASSED) | shared}
