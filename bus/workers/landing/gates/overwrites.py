"""New files where the user's checkout has ignored ones, which `git merge` replaces unasked."""

import os

from bus.system import git
from bus.workers.landing.gates.base import Change, Finding
from bus.workers.worktrees import changes, repository
from bus.workers.worktrees.changes import Entry


def find(change: Change) -> list[Finding]:
    root = change.root
    arriving = (entry for entry in change.entries("--no-renames") if entry.is_new)
    in_the_way = {e.path: e for e in arriving if os.path.lexists(os.path.join(root, e.path))}
    return [
        Finding.about(
            in_the_way[path], "merging it would replace an ignored file or folder of the user's"
        )
        for path in repository.ignored_among(root, [*in_the_way])
        if not _is_the_same(root, in_the_way[path])
    ]


def _is_the_same(root: str, entry: Entry) -> bool:
    if entry.mode == changes.SUBMODULE:
        return True  # git leaves a folder in its place alone.
    is_a_file = os.path.isfile(os.path.join(root, entry.path))
    return is_a_file and git.ask(root, "hash-object", "--", entry.path) == entry.id
