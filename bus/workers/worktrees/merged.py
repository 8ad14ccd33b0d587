"""Tells whether a branch's work is in another, by a merge, a squash or a rebase."""

from bus.system import git
from bus.workers.worktrees import changes, repository

_MOST_COMMITS = 2000


def has_all_of(root: str, later: str, work: str) -> bool:
    """Whether the commit `later` has all that `work` changed since the two parted.

    It may have been edited further since. In doubt the answer is no, which loses nothing.
    """
    if repository.contains(root, later, work):
        return True
    if not (fork := git.ask(root, "merge-base", later, work)):
        return False
    since = git.run(root, "rev-list", f"--max-count={_MOST_COMMITS}", f"{fork}..{later}") + "\n"
    wanted = {(entry.path, entry.id) for entry in changes.between(root, fork, work)}
    seen = git.run(root, "diff-tree", "--stdin", "--no-commit-id", *changes.RAW, stdin=since)
    if wanted <= {(entry.path, entry.id) for entry in changes.parse(seen)}:
        return True
    # The same files were changed elsewhere too, so compare the changed lines.
    theirs = _patch_ids(root, since)
    own = git.run(root, "rev-list", "--no-merges", f"{fork}..{work}") + "\n"
    squashed, rebased = _patch_ids(root, f"{work} {fork}\n"), _patch_ids(root, own)
    return any(ids and ids <= theirs for ids in (squashed, rebased))


def _patch_ids(root: str, commits: str) -> set[str]:
    """Each line of `commits` is a commit, followed by the parent to compare it with, if any."""
    patches = git.run(root, "diff-tree", "--stdin", "-p", "-U0", "--full-index", stdin=commits)
    return set(git.run(root, "patch-id", "--stable", stdin=patches + "\n").split()[::2])
