"""What differs between two commits or trees: the paths, the size and the patch."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from bus.system import git

ABSENT, LINK, SUBMODULE = "000000", "120000", "160000"
"""Modes of an entry. Any other is a file's."""

RAW = ("-r", "-z", "--raw", "--no-abbrev", "--ignore-submodules=none")
"""The options for a diff that `parse` reads."""


@dataclass(frozen=True)
class Entry:
    path: str
    old_mode: str
    mode: str
    old_id: str
    id: str

    @property
    def is_new(self) -> bool:
        return self.old_mode == ABSENT

    @property
    def is_file(self) -> bool:
        return self.mode.startswith("100")


def parse(printed: str) -> list[Entry]:
    entries, fields = [], iter(git.paths(printed))
    for head in fields:
        *facts, status = head.lstrip(":").split()
        if status[0] in "RC":
            next(fields)  # Its old path.
        entries.append(Entry(next(fields), *facts))
    return entries


def between(root: str, old: str, new: str, *options: str) -> list[Entry]:
    return parse(git.run(root, "diff-tree", *RAW, *options, old, new))


def are_apart(ours: list[Entry], theirs: list[Entry]) -> bool:
    """Whether two changes to one commit can be joined with no merge, which is slow in a large tree.

    A file that one adds near what the other deletes may belong in a folder that has been renamed.
    """

    def touches(one: list[Entry], other: list[Entry]) -> bool:
        taken = {entry.path for entry in one}
        emptied = {entry.path.partition("/")[0] for entry in one if entry.mode == ABSENT}
        return any(
            taken.intersection(accumulate(entry.path.split("/"), "{}/{}".format))
            or (entry.is_new and entry.path.partition("/")[0] in emptied)
            for entry in other
        )

    return not (touches(ours, theirs) or touches(theirs, ours))


def paths_in(root: str, commits: str) -> set[str]:
    """Returns the paths that any of the commits changes. They are given one on each line."""
    naming = ("diff-tree", "--stdin", "--no-commit-id", "-r", "-z", "--name-only")
    return {*git.paths(git.run(root, *naming, stdin=commits))}


def size(root: str, old: str, new: str) -> dict[str, int]:
    """Returns the report's fields for the change."""
    numbers = git.run(root, "diff-tree", "-r", "-z", "--numstat", old, new)
    rows = [row.split("\t", 2) for row in git.paths(numbers)]
    return {
        "files": len(rows),
        "insertions": sum(int(row[0]) for row in rows if row[0] != "-"),
        "deletions": sum(int(row[1]) for row in rows if row[1] != "-"),
    }


def patch(root: str, old: str, new: str, most: int, paths: Sequence[str] = ()) -> bytes:
    """Returns the first `most` bytes of the patch, for these paths or else for all."""
    with tempfile.NamedTemporaryFile() as file:  # So that a huge one fills no memory.
        diffing = ("--literal-pathspecs", "diff-tree", "-r", "-p", "-M", f"--output={file.name}")
        git.run(root, *diffing, old, new, "--", *paths)
        return file.read(most)
