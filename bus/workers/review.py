"""Decides what becomes of a child's reply: the check, the landing, and more work for the child."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

import filelock

from bus import text
from bus.drain import frame
from bus.errors import BusError
from bus.messages import children, delivery, diffs, finish, reports, states, storage
from bus.system import git
from bus.workers import commands, private, repository, submodules, worktrees
from bus.workers.attempt import Attempt, OverError
from bus.workers.landing import ConflictError, Landing

MOST_REPAIRS = 3
"""How often a failed check goes back to the child."""

_MOST_CONFLICTS = 10


class _OvertakenError(Exception):
    """The child has worked on during the review, which must start again when it stops."""


class Review:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt, self._terms = attempt, attempt.terms
        self._worktree = attempt.orders.worktree
        title = f"Job #{attempt.job.id}: {attempt.job.preview(60)}"
        self._landing = (
            Landing(self._worktree, title) if self._worktree and self._terms.into else None
        )
        self._failures = self._conflicts = 0
        self._base = self._worktree.base if self._worktree else self._terms.base
        self._base_fails: bool | None = None
        self._is_base_unknown = False
        self._reviewed: tuple[object, ...] = ()

    def run(self) -> bool:
        """Returns whether the job has ended. Raises `OverError` if the try has failed."""
        attempt = self._attempt
        self._reviewed = self._state()
        submission = attempt.record.submitted
        assert submission
        try:
            if submission.failed or not self._terms.is_gated:
                self.measure()
                self._accept()
                return True
            failure = self._land(self._landing) if self._landing else self._check_in_place()
        except _OvertakenError:
            return False
        except (ConflictError, git.GitError) as error:
            self._return_conflict(error)
            return False
        if failure:
            self._return_failure(failure)
        return failure is None

    def measure(self) -> None:
        if self._worktree:
            with suppress(git.GitError):  # Then the outcome names the branch, and claims no more.
                self._attempt.report(**self._worktree.measure())
            self._keep_diff(self._worktree)

    def _keep_diff(self, worktree: worktrees.Worktree, since: str | None = None) -> None:
        with suppress(git.GitError, OSError):  # The work counts, even if it cannot be shown.
            patch = worktree.diff(since, diffs.MOST_BYTES + 1)
            with self._attempt.store.write(durable=False) as store:
                diffs.save(store, self._attempt.job.id, patch)

    def clear_up(self) -> None:
        """Undoes what an earlier try's check left, if that was stopped half-way."""
        if self._worktree and self._worktree.checking:
            with suppress(git.GitError, ConflictError):
                Landing(self._worktree, "Left by a stopped check").clear_up_after_a_stopped_check()

    def finish_if_landed(self) -> bool:
        """Ends the job if an earlier supervisor landed it, and died before it could say so."""
        attempt, root, into = self._attempt, self._terms.root, self._terms.into
        commit = attempt.record.landing
        if not (commit and root and into and self._worktree and attempt.record.submitted):
            return False
        if not repository.contains(root, f"refs/heads/{into}", commit):
            with attempt.store.write() as store:
                children.update(store, attempt.job.id, landing=None)
            return False
        self._reviewed = self._state()
        self._mark_as_landed()
        attempt.report(landed=commit, into=into)
        self._accept()
        return True

    def _state(self) -> tuple[object, ...]:
        """Returns what changes if the child starts another turn, or replies again."""
        attempt = self._attempt
        is_busy = attempt.child.activity != "idle" and attempt.child.activity_at
        return is_busy, attempt.child.turn, attempt.record.submission, attempt.job.via

    def _is_overtaken(self) -> bool:
        with self._attempt.store.read():
            self._attempt.require_job()
        return self._state() != self._reviewed

    def _accept(self, move: tuple[str, str] | None = None) -> None:
        """Ends the job with the child's reply. `move` first takes the branch to a new commit.

        The two share a transaction, so a job that has just been cancelled does not land.
        """
        attempt = self._attempt
        attempt.count(is_last=True)
        with attempt.store.write() as store:
            attempt.require_job()
            if attempt.record.submission != self._reviewed[2]:  # The child has replied again.
                raise _OvertakenError
            if move:
                repository.move(f"{self._terms.root}", f"{self._terms.into}", *move, attempt.locks)
                reports.update(store, attempt.job.id, landed=move[1])
            assert attempt.record.submitted
            finish.accept(store, attempt.job, attempt.child, attempt.record.submitted)

    def _check(self) -> commands.Result | None:
        """Runs the check in the child's folder. Returns its result only if it failed."""
        if not self._terms.check:
            return None
        attempt = self._attempt
        started = attempt.child.activity_at
        own = {*worktree.ignored()} if (worktree := self._worktree) else set()
        result = commands.run(attempt, self._terms.check, attempt.orders.folder)
        if self._is_overtaken() or attempt.child.activity_at != started:
            raise _OvertakenError
        if worktree:
            worktree.others_ignored += {*worktree.ignored()} - own
        self._failures += not result.passed
        self._report_check(result)
        return None if result.passed else result

    def _report_check(self, result: commands.Result) -> None:
        rounds = self._failures + result.passed  # A pass that the branch overtook is no round.
        check = {"passed": result.passed, "rounds": rounds, "output": result.output}
        base = {"base_fails": self._base_fails, "base_unknown": self._is_base_unknown}
        self._attempt.report(check=check | {name: True for name, holds in base.items() if holds})

    def _check_in_place(self) -> commands.Result | None:
        self.measure()  # First, so that what the check writes is not taken for the child's.
        if not (failure := self._check()):
            self._accept()
        return failure

    def _land(self, landing: Landing) -> commands.Result | None:
        attempt, worktree, terms = self._attempt, self._worktree, self._terms
        assert worktree and terms.into
        landing.commit_leftovers()
        if dirty := worktree.uncommitted():
            raise OverError(_lost_with_the_worktree(dirty), is_final=True)
        with self._turn_to_land():
            while True:
                if self._is_overtaken():
                    raise _OvertakenError
                self._base = tip = repository.tip_or_new(worktree.root, terms.into, worktree.base)
                landing.merge(tip)
                if unshared := submodules.with_unshared_commits(worktree, tip):
                    raise OverError(_lost_with_the_worktree(unshared), is_final=True)
                measured = worktree.measure(tip)
                attempt.report(**measured, into=terms.into, landed=None)
                self._keep_diff(worktree, tip)
                candidate, has_landed = landing.candidate(tip), False
                try:
                    failure = self._check()
                    landing.discard_what_the_check_wrote()
                    landing.end_check()
                    has_landed = not failure and self._move(tip, candidate)
                except _OvertakenError:
                    landing.end_check()  # What is in the worktree now may be the child's.
                    raise
                finally:
                    if not has_landed:
                        landing.undo(candidate, measured["head"])
                if failure or has_landed:
                    return failure

    def _move(self, tip: str, candidate: str) -> bool:
        """Lands the commit and ends the job. Returns False if the branch has moved meanwhile."""
        attempt, root, into = self._attempt, f"{self._terms.root}", f"{self._terms.into}"
        while folder := repository.checkouts(root).get(into):
            attempt.is_waiting_to_land = True
            attempt.tell(frame.checked_out(attempt.job, into, folder), "checked out")
            attempt.pause()
            if self._is_overtaken():
                attempt.is_waiting_to_land = False
                raise _OvertakenError
        attempt.is_waiting_to_land = False
        if repository.tip(root, into) != tip:
            return False
        self._mark_as_landed()
        if candidate != tip:
            with attempt.store.write() as store:
                children.update(store, attempt.job.id, landing=candidate)
        try:
            self._accept((tip, candidate) if candidate != tip else None)
        except git.GitError:
            if repository.tip(root, into) == tip:
                raise
            return False
        return True

    def _mark_as_landed(self) -> None:
        """Lets a pool remove the worktree if its work is merged and this supervisor dies."""
        assert self._worktree
        self._worktree.has_landed = True
        self._worktree.save()

    @contextmanager
    def _turn_to_land(self) -> Iterator[None]:
        attempt, root = self._attempt, f"{self._terms.root}"
        lock = private.lock("landing", f"{git.common_folder(root)}", f"{self._terms.into}")
        while not lock.is_locked:
            try:
                lock.acquire(timeout=0.5, poll_interval=0.02)
            except filelock.Timeout:
                attempt.is_waiting_to_land = True
                attempt.pause(0)
        attempt.is_waiting_to_land = False
        try:
            yield
        finally:
            lock.release()

    def _return_failure(self, failure: commands.Result) -> None:
        if self._base_fails is None:
            self._base_fails = self._fails_on_the_base()
            self._report_check(failure)
        if self._failures > MOST_REPAIRS:
            # More tries would only spend money, if nothing that the child does is the cause.
            raise OverError(f"its check failed {self._failures} times", is_final=self._base_fails)
        left = MOST_REPAIRS - self._failures + 1
        self._give_back(
            frame.check_failed(self._attempt.job, failure.output, left, self._base_fails)
        )

    def _fails_on_the_base(self) -> bool:
        """Runs the check on the commit that the child started from, in a worktree of its own."""
        attempt, terms = self._attempt, self._terms
        # With no worktree, the check may need files of the checkout that a fresh one would lack.
        needs_more = not self._worktree and terms.root and repository.has_other_files(terms.root)
        if needs_more or not (terms.root and self._base and terms.check):
            self._is_base_unknown = True
            return False
        label = f"base-{attempt.job.id}"
        try:
            with worktrees.added(terms.root, label, self._base, None, with_hooks=False) as scratch:
                worktrees.copy_ignored(scratch, terms.include)
                with scratch.lock() or nullcontext():
                    set_up(attempt, scratch)
                    result = commands.run(attempt, terms.check, scratch.counterpart(terms.folder))
                    scratch.remove()
        except (SetupError, BusError):
            return False
        return not result.passed

    def _return_conflict(self, error: ConflictError | git.GitError) -> None:
        self._conflicts += 1
        job, into = self._attempt.job, f"{self._terms.into}"
        if isinstance(error, git.GitError):
            self._conflicts += 2  # It is less likely to be something that the child can repair.
            words = frame.cannot_land(job, into, text.line(str(error), 1000))
        else:
            words = frame.conflict(job, into, str(error))
        if self._conflicts > _MOST_CONFLICTS:
            raise OverError(f"its work could not be merged with {into} ({text.line(str(error))})")
        self._give_back(words)

    def _give_back(self, words: str) -> None:
        attempt = self._attempt
        with attempt.store.write() as store:
            attempt.require_job()
            states.reopen(store, attempt.job.id)
            child = attempt.child.agent_id
            storage.send_notice(store, child, words, about=attempt.job, lane=delivery.OUTCOME)


def _lost_with_the_worktree(paths: list[str]) -> str:
    return (
        f"it has work in the submodule {text.line(', '.join(paths))} that exists nowhere else, so "
        "nothing was landed; commit and push that, then retry"
    )


class SetupError(Exception):
    """Its text says what failed."""


def set_up(attempt: commands.Watch, worktree: worktrees.Worktree) -> None:
    """Fills in a worktree's submodules, and runs the project's `setup` in it."""
    try:
        submodules.update(worktree)
    except git.GitError as error:
        raise SetupError(f"its submodules could not be fetched ({error})") from None
    if attempt.terms.setup:
        result = commands.run(attempt, attempt.terms.setup, worktree.folder)
        if not result.passed:
            raise SetupError(f"setup failed: {text.line(result.output[-1000:], 1000)}")
    worktree.note_what_setup_wrote()
    worktree.is_set_up = True
    worktree.save()
