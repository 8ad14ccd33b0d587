"""What differs between two commits or trees: the paths, the size and the patch."""

import mmap
import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from bus.messages.diffs import CUT
from bus.system import git

ABSENT, LINK, SUBMODULE = "000000", "120000", "160000"
"""Modes of an entry. Any other is a file's."""

RAW = ("-r", "-z", "--raw", "--no-abbrev", "--ignore-submodules=none")
"""The options for a diff that `parse` reads."""

_LEAST_SHARE = 400  # Bytes of a patch for one file, which is room for its name.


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
    numbers = git.run(root, "diff-tree", "-r", "-M", "--numstat", old, new)
    rows = [row.split("\t", 2) for row in numbers.split("\n") if row]
    return {
        "files": len(rows),
        "insertions": sum(int(row[0]) for row in rows if row[0] != "-"),
        "deletions": sum(int(row[1]) for row in rows if row[1] != "-"),
    }


def patch(root: str, old: str, new: str, most: int, paths: Sequence[str] = ()) -> bytes:
    """Returns the patch, for these paths or else for all, in about `most` bytes or fewer.

    If it is longer, its largest files are cut, so that they hide no other.
    """
    with tempfile.NamedTemporaryFile() as file:  # So that a huge one fills no memory.
        diffing = ("--literal-pathspecs", "diff-tree", "-r", "-p", "-M", f"--output={file.name}")
        git.run(root, "-c", "core.quotePath=false", *diffing, old, new, "--", *paths)
        if (size := os.fstat(file.fileno()).st_size) <= most:
            return file.read()
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as whole:
            spans = [
                *pairwise([*(m.start() for m in re.finditer(b"(?m)^diff --git ", whole)), size])
            ]
            share = _fair_share(sorted(end - start for start, end in spans), most)
            parts = (
                whole[start:end] if end - start <= share else _cut(whole[start : start + share])
                for start, end in spans[: most // _LEAST_SHARE]
            )
            return b"".join(parts) + CUT * (len(spans) > most // _LEAST_SHARE)


def _fair_share(sizes: list[int], most: int) -> int:
    """Returns the most that one file may have, given the sizes in rising order."""
    for left, size in zip(range(len(sizes), 0, -1), sizes, strict=True):
        if size * left > most:
            break
        most -= size
    return max(most // left, _LEAST_SHARE)


def _cut(start: bytes) -> bytes:
    return start[: -len(CUT)].rpartition(b"\n")[0] + b"\n" + CUT
