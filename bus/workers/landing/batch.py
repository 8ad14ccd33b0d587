"""Jobs that are stacked on a branch's tip, each as its own commit, and that share one check."""

from bus import text
from bus.messages import candidates
from bus.system import git
from bus.workers.landing import branches, commits, staging, verdicts
from bus.workers.landing.gates.base import Change
from bus.workers.landing.landing import Landing, StalledError, stalling
from bus.workers.landing.staging import ConflictError, Staging
from bus.workers.worktrees import changes, repository


class Batch:
    def __init__(self, stage: Staging, members: list[Landing]) -> None:
        """`members` holds the first job. The batch adds the others to that same list."""
        self._stage, self._members, self._first = stage, members, members[0]
        self._terms, self._root = self._first.terms, self._first.root
        self._tip = self._top = branches.tip(self._terms)
        self._changes: list[Change] = []
        """What each member adds to the stack."""

    def start(self) -> bool:
        """Stacks the first job. Returns False if it conflicts, and so has gone back."""
        terms, first, tip = self._terms, self._first, self._tip
        is_in_doubt = terms.check and not branches.is_ours(terms, tip)
        if is_in_doubt and (failure := first.failure_of(self._stage, tip)):
            raise StalledError(
                f"{terms.into} was moved to {tip[:10]} by someone else, and the check fails there; "
                "mend that, and run this again. Its output ends: "
                f"{text.line(failure.output[-600:], 600)}"
            )
        return self._stack(first)

    def add(self, landing: Landing) -> None:
        if self._stack(landing):
            self._members.append(landing)

    def _stack(self, landing: Landing) -> bool:
        """A job whose trouble is only with the stack waits, since that may never land."""
        try:
            commit = self._commit_for(landing)
        except ConflictError:
            if self._top == self._tip or self._conflicts_with_the_tip(landing):
                landing.send_back_for_a_conflict()
            return False
        except git.GitError:
            if self._top == self._tip:
                raise
            return False
        self._changes.append(Change(self._root, self._top, commit))
        self._top = commit
        return True

    def _commit_for(self, landing: Landing) -> str:
        """Returns the job's commit on the top, or the top itself if the job changes nothing."""
        root, top, record = self._root, self._top, landing.record
        if record.landing and repository.commit(root, f"{record.landing}^") == top:
            return record.landing
        tree = self._merged(landing, top)
        if tree == repository.tree(root, top):
            return top
        return landing.recorded(commits.make(record, tree, top))

    def _merged(self, landing: Landing, onto: str) -> str:
        own = landing.change
        if own.base == onto:
            return repository.tree(self._root, own.commit)
        if changes.are_apart([*own.by_path.values()], changes.between(self._root, own.base, onto)):
            entries = {path: (entry.mode, entry.id) for path, entry in own.by_path.items()}
            return repository.tree_with(self._root, onto, entries)
        return self._stage.merged(onto, own.base, own.commit)

    def _conflicts_with_the_tip(self, landing: Landing) -> bool:
        try:
            self._merged(landing, self._tip)
        except ConflictError:
            return True
        return False

    def check(self) -> bool:
        """Checks the top. If that fails, a job that is alone goes back, and others stay in line."""
        terms, members, top = self._terms, self._members, self._top
        if len(members) == 1:
            return self._first.passes(self._stage, self._tip, top)
        if not terms.check or all(each.has_passed_in(top) for each in members):
            return True
        if (result := self._stage.check(top, self._tip)).passed:
            for member in members:
                member.note_a_pass(top, result)
        return result.passed

    def land(self) -> None:
        """Lands all of a batch that has passed, or none.

        If a gate stops one job, the others stay in line, to be checked without it.
        """
        stage, going_on = self._stage, 0
        for member, change in zip(self._members, self._changes, strict=True):
            with stalling([member]):
                is_first = change.base == self._tip
                going_on += member.passes_the_later_gates(stage, change, is_on_the_tip=is_first)
        if going_on < len(self._members) or staging.checked_out_in(self._terms):
            return
        pairs = zip(self._members, self._changes, strict=True)
        endings = [member.ending(change.base, change.commit) for member, change in pairs]
        with self._first.store.write() as store:  # So that this holds if the lander dies below.
            for member in self._members:
                verdicts.require_current(store, member.record)
                candidates.change(store, member.job, "land")
        with store.write():
            for member in self._members:
                verdicts.require_current(store, member.record)
            if self._move():
                for end in endings:
                    end()

    def _move(self) -> bool:
        """Returns False if the branch is no longer at the tip."""
        into, old, new = f"{self._terms.into}", self._tip, self._top
        try:
            if new != old:
                branches.land(self._terms, old, new, self._stage.locks)
        except git.GitError:
            if repository.tip(self._root, into) == old:
                raise
            return False
        return new != old or repository.tip(self._root, into) == old
