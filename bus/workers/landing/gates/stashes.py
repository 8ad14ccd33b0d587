"""Edits that a child has taken from the user's stash, which all worktrees share.

`git stash; git stash pop` does that whenever the first command finds nothing to save.
"""

from bus.system import git
from bus.workers.landing.gates.base import Change, Finding

_NEWEST = 3  # A pop takes the newest, and some people keep hundreds.


def of_the_user(root: str) -> list[str]:
    """Returns the stash's commits, newest first, apart from those made on a child's branch."""
    entries = git.ask(root, "log", "--walk-reflogs", "--format=%H %s", "refs/stash", "--") or ""
    rows = (row.partition(" ") for row in entries.splitlines())
    return [commit for commit, _, said in rows if not said.startswith(("WIP on bus/", "On bus/"))]


def find(change: Change, stashes: list[str]) -> list[Finding]:
    """Finds each of the newest whose lines are mostly among those that the job adds."""
    found = []
    for stash in stashes[:_NEWEST]:
        # A stash's third parent, if it has one, holds its untracked files.
        own = _added(change.root, f"{stash}^", stash) | _added(change.root, "--root", f"{stash}^3")
        taken = {(path, line) for path, line in own if path in change.by_path}
        taken &= _added(change.root, change.base, change.commit) if taken else set()
        if len(taken) > len(own) / 2:
            fault = f"it has the edits of the user's stash {stash[:10]}; take those out"
            found.append(Finding.about(change.by_path[min(taken)[0]], fault))
    return found


def _added(root: str, *commits: str) -> set[tuple[str, str]]:
    """Returns each added line, with its file. There are none if git has pruned a commit."""
    patch = git.ask(root, "-c", "core.quotePath=false", "diff-tree", "-r", "-U0", *commits, "--")
    added, path = set(), ""
    for line in (patch or "").split("\n"):
        if line.startswith("+++ b/"):
            path = line.removeprefix("+++ b/").removesuffix("\t")
        elif line.startswith("+") and line[1:].strip():
            added.add((path, line))
    return added
