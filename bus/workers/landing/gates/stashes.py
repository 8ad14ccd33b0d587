"""Edits that a child has taken from the user's stash, which all worktrees share.

`git stash; git stash pop` does that whenever the first command finds nothing to save.
"""

from bus.system import git
from bus.workers.landing.gates.base import Change, Finding
from bus.workers.worktrees import changes


def of_the_user(root: str) -> list[str]:
    """Returns the stash's commits, apart from those that were made on a child's branch."""
    entries = git.ask(root, "log", "--walk-reflogs", "--format=%H %s", "refs/stash", "--") or ""
    rows = (row.partition(" ") for row in entries.splitlines())
    return [commit for commit, _, said in rows if not said.startswith(("WIP on bus/", "On bus/"))]


def find(change: Change, before: list[str]) -> list[Finding]:
    """`before` is the stash as the job began. The user may have popped one since, elsewhere."""
    gone = sorted({*before} - {*of_the_user(change.root)}) if before else []
    return [
        Finding(
            path,
            change.by_path[path].id,
            "it may have edits from a stash of the user's, which has been dropped; take those "
            f"out, and put the stash back with `git stash store {stash}`",
        )
        for stash in gone
        for path in sorted(_paths_in(change.root, stash) & change.by_path.keys())[:1]
    ]


def _paths_in(root: str, stash: str) -> set[str]:
    """A stash's third parent, if it has one, holds its untracked files."""
    untracked = git.paths(git.ask(root, "ls-tree", "-rz", "--name-only", f"{stash}^3"))
    return {*untracked, *(entry.path for entry in changes.between(root, f"{stash}^", stash))}
