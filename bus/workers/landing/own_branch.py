"""Puts the work of a job that has a worktree, and no branch to land on, on the worktree's own."""

from collections.abc import Sequence

from bus.system import git
from bus.workers.landing import commits, gates
from bus.workers.landing.gates.base import Change
from bus.workers.landing.record import JobRecord
from bus.workers.worktrees import changes, repository
from bus.workers.worktrees.worktree import Worktree


def commit_for(record: JobRecord, worktree: Worktree) -> str:
    """Returns the child's last commit, or one more on top of it if the content differs.

    If its commits have a file that must not land, they are replaced by one, since merging the
    branch would bring that file into the user's history.
    """
    work, root = record.work, worktree.root
    assert work and work.base and work.commit and work.head
    parent = work.base if _has_what_must_not_land(record, worktree) else work.head
    tree = repository.tree(root, work.commit)
    return parent if tree == repository.tree(root, parent) else commits.make(record, tree, parent)


def _has_what_must_not_land(record: JobRecord, worktree: Worktree) -> bool:
    work, root = record.work, worktree.root
    assert work and work.base
    own = git.run(root, "rev-list", "--no-merges", f"{work.base}..{work.head}").split()
    touched = changes.paths_in(root, "".join(f"{commit}\n" for commit in own))
    return not {*worktree.copied}.isdisjoint(touched) or any(
        finding.key not in record.approved
        for commit in own
        for finding in gates.findings(Change(root, f"{commit}^", commit))
    )


def move(worktree: Worktree, old: str | None, new: str, locks: Sequence[int]) -> None:
    """Moves its branch, and its HEAD and index along. Its files stay as they are."""
    if repository.tip(worktree.root, worktree.branch) != new:
        repository.move(worktree.root, worktree.branch, old or "", new, locks)
    worktree.checkout.git("symbolic-ref", "HEAD", f"refs/heads/{worktree.branch}")
    worktree.checkout.git("read-tree", "--reset", new)
