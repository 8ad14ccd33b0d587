"""Links that lead out of the repository: to what no clone has, or to the user's own files."""

import os

from bus.system import git
from bus.workers.landing.gates.base import Change, Finding
from bus.workers.worktrees import changes


def find(change: Change) -> list[Finding]:
    links = [entry for entry in change.all if entry.mode == changes.LINK]
    targets = ((entry, change.read(entry.id)) for entry in links)
    return [
        Finding(entry, f"it is a link to {target}, outside the repository")
        for entry, target in targets
        if _leaves(change, entry.path, target)
    ]


def _leaves(change: Change, path: str, target: str) -> bool:
    first = os.path.normpath(os.path.join(os.path.dirname(path), target)).split("/")[0]
    if first.casefold() in ("", "..", ".git"):
        return True
    # It may leave by way of other links.
    following = ("cat-file", "--batch-check", "--follow-symlinks")
    said = git.run(change.root, *following, stdin=f"{change.commit}:{path}\n")
    return said.startswith("symlink ")
