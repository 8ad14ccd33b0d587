"""The branch that work lands on: where bus last put it, and which commits have passed a check."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bus.errors import UsageError
from bus.system import git
from bus.workers import private
from bus.workers.landing.terms import LandingTerms
from bus.workers.worktrees import merged, repository

_MOST_PASSES = 500
_MOST_MERGED = 10_000


@dataclass
class _Branch:
    source: str | None = None
    """The ref that bus made it from. None for a branch of the user's."""
    tips: list[str] = field(default_factory=list)
    """Where bus last left it. During a move, the old tip and the new."""
    unconfirmed: str | None = None
    """The commit that bus last landed, until it has been checked in a fresh folder."""
    merged: dict[str, str] = field(default_factory=dict)
    """For each commit that was squashed or rebased into the source, a commit that has its work."""


def _path(root: str, name: str) -> Path:
    return private.of_project(root) / "branches" / private.digest(name)


def _read(root: str, name: str) -> _Branch:
    with suppress(TypeError):
        return _Branch(**private.load(_path(root, name)))
    return _Branch()


@contextmanager
def _changing(root: str, name: str) -> Iterator[_Branch]:
    with private.lock("branch", str(_path(root, name))):
        yield (branch := _read(root, name))
        if branch != _read(root, name):
            private.save(_path(root, name), asdict(branch))


def _names(terms: LandingTerms) -> tuple[str, str]:
    assert terms.root and terms.into
    return terms.root, terms.into


def tip(terms: LandingTerms) -> str:
    """Returns the branch's tip, after making the branch if there is none."""
    root, name = _names(terms)
    if found := repository.tip(root, name):
        return found
    with _changing(root, name) as branch:
        if found := repository.tip(root, name):
            return found
        start = first_tip(terms)
        _note_if_merged(root, branch, next(reversed(branch.tips), None), start)
        try:
            repository.move(root, name, "", start)
        except git.GitError as error:
            raise UsageError(f"git cannot make the branch {name} ({error}); name another") from None
        branch.source, branch.tips, branch.unconfirmed = terms.source, [start], None
        return start


def first_tip(terms: LandingTerms) -> str:
    """Returns the commit at which the branch would be made now."""
    root, name = _names(terms)
    if not (start := repository.commit(root, f"{terms.source}")):
        raise UsageError(f"{name} is gone, and so is {terms.source}; make one of them again")
    return start


def is_made_by_bus(root: str, name: str) -> bool:
    """By the branch's reflog or, once that has expired, by bus's own record."""
    log = git.ask(root, "log", "--walk-reflogs", "--format=%gs", f"refs/heads/{name}", "--")
    return log.rpartition("\n")[2] == "bus" if log else bool(_read(root, name).source)


def bring_up_to_date(terms: LandingTerms) -> str | None:
    """Moves a branch that bus made to its source, once that has all its work.

    Returns a remark if it did, or if the branch lacks commits of the caller's.
    """
    root, name = _names(terms)
    if not (old := repository.tip(root, name)):
        return None
    with _changing(root, name) as branch:
        is_ours = is_made_by_bus(root, name)
        if not branch.tips:
            branch.source, branch.tips = terms.source if is_ours else None, [old]
        source = branch.source if is_ours else None
        new = source and source.startswith("refs/") and repository.commit(root, source)
        if new and new != old and _note_if_merged(root, branch, old, new):
            with suppress(git.GitError):  # It has just moved, and so has unmerged work.
                repository.move(root, name, old, new)
                branch.tips, branch.unconfirmed = [new], None
                return f"{name} now starts from {_short(source)}, which has all of its work"
    if repository.contains(root, old, first_tip(terms)):
        return None
    return f"work starts from the tip of {name}, which lacks commits of {_short(terms.source)}"


def _short(ref: str | None) -> str:
    return f"{ref}".split("/", 2)[-1]


def _note_if_merged(root: str, branch: _Branch, old: str | None, new: str) -> bool:
    if not (old and repository.commit(root, old) and merged.has_all_of(root, new, old)):
        return False
    commits = git.run(root, "rev-list", "--reverse", f"{new}..{old}").split()
    both = [*branch.merged.items(), *((commit, new) for commit in commits)]
    branch.merged = dict(both[-_MOST_MERGED:])
    return True


def has_work_of(root: str, base: str, commit: str, landed_on: str | None) -> bool:
    """Whether the base has the work of a job that ended at this commit, on that branch if any."""
    branch = _read(root, landed_on) if landed_on else _Branch()
    if commit in branch.merged and repository.contains(root, base, branch.merged[commit]):
        return True
    later = [tip for tip in branch.tips if repository.contains(root, tip, commit)]
    return any(merged.has_all_of(root, base, each) for each in [commit, *later])


def is_ours(terms: LandingTerms, commit: str) -> bool:
    """Whether bus put the branch at this commit, or first found it there."""
    tips = _read(*_names(terms)).tips
    return commit in tips or not tips


def land(terms: LandingTerms, old: str, new: str, locks: Sequence[int]) -> None:
    """Moves the branch. Raises `GitError` if it is no longer at `old`."""
    root, name = _names(terms)
    with _changing(root, name) as branch:
        branch.tips, branch.unconfirmed = [old, new], new
        private.save(_path(root, name), asdict(branch))
        repository.move(root, name, old, new, locks)
        branch.tips = [new]


def has_landed(terms: LandingTerms, commit: str) -> bool:
    """Whether the commit is on the branch, or was until the user took it off."""
    root, name = _names(terms)
    tips = {repository.tip(root, name), *repository.former_tips(root, name)} - {None}
    others = "".join(f"^{each}\n" for each in tips)
    return git.ask(root, "rev-list", "-1", "--stdin", commit, stdin=others) == ""


def unconfirmed_tip(terms: LandingTerms) -> str | None:
    """Returns the tip, if bus has landed work since that last passed in a fresh folder."""
    root, name = _names(terms)
    return _read(root, name).unconfirmed and repository.tip(root, name)


def confirm(terms: LandingTerms, commit: str) -> None:
    root, name = _names(terms)
    with _changing(root, name) as branch:
        if repository.tip(root, name) == commit:
            branch.unconfirmed = None


def _passes(terms: LandingTerms) -> Path:
    what = terms.root, terms.subfolder, terms.check, terms.setup, terms.include
    return private.of_project(f"{terms.root}") / "passes" / private.digest(*what)


def has_passed(terms: LandingTerms, commit: str) -> bool:
    return commit in private.load(_passes(terms)).get("commits", ())


def note_result(terms: LandingTerms, commit: str, *, passed: bool) -> None:
    """Call it while it is this process's turn to check."""
    others = [each for each in private.load(_passes(terms)).get("commits", ()) if each != commit]
    private.save(_passes(terms), {"commits": (others + [commit] * passed)[-_MOST_PASSES:]})
