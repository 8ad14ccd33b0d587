"""Tells whether a branch's work is in another, by a merge, a squash or a rebase."""

from bus.system import git
from bus.workers.worktrees import changes, repository

_MOST_COMMITS, _MOST_COMPARED, _MOST_PATHS = 10_000, 200, 200


def has_all_of(root: str, later: str, work: str) -> bool:
    """Whether the commit `later` has all that `work` changed since the two parted.

    It may have been edited further since. In doubt the answer is no, which loses nothing.
    """
    if repository.contains(root, later, work):
        return True
    if not (fork := git.ask(root, "merge-base", later, work)):
        return False
    own = _listed(root, "--no-merges", f"{fork}..{work}")
    # An older commit that matches is a state that the branch has since gone back to.
    made_at = git.run(root, "log", "-1", "--no-show-signature", "--format=%ct", work)
    since = f"--max-age={made_at}", f"{fork}..{later}"
    touched = {entry.path for entry in changes.between(root, fork, work)}
    touched |= changes.paths_in(root, own)
    some = [f":(literal){path}" for path in sorted(touched)[:_MOST_PATHS]]
    for commit in _listed(root, "--reverse", *since, "--", *some).split()[:_MOST_COMPARED]:
        if touched.isdisjoint(entry.path for entry in changes.between(root, commit, work)):
            return True
    # The same files may have been changed elsewhere too, so compare the changed lines.
    squashed, rebased = _patch_ids(root, f"{work} {fork}\n"), _patch_ids(root, own)
    return bool(squashed and squashed <= _patch_ids(root, _listed(root, *since))) or bool(
        rebased and rebased <= _patch_ids(root, _listed(root, f"{fork}..{later}"))
    )


def _listed(root: str, *selection: str) -> str:
    """Returns a line for each commit."""
    return git.run(root, "rev-list", f"--max-count={_MOST_COMMITS}", *selection) + "\n"


def _patch_ids(root: str, commits: str) -> set[str]:
    """Each line of `commits` is a commit, followed by the parent to compare it with, if any."""
    patches = git.run(root, "diff-tree", "--stdin", "-p", "-U0", "--full-index", stdin=commits)
    return set(git.run(root, "patch-id", "--stable", stdin=patches + "\n").split()[::2])
