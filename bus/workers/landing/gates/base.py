"""What a gate is given, and what it may find."""

from dataclasses import dataclass
from functools import cached_property

from bus import text
from bus.system import git
from bus.workers import private
from bus.workers.worktrees import changes
from bus.workers.worktrees.changes import Entry


@dataclass
class Change:
    """A job's own change: from `base` to `commit`, in the user's checkout `root`."""

    root: str
    base: str
    commit: str

    def entries(self, *options: str) -> list[Entry]:
        """A file that has only been moved is not new."""
        return changes.between(self.root, self.base, self.commit, "-M", *options)

    @cached_property
    def all(self) -> list[Entry]:
        return self.entries()

    def adding(self, pattern: str) -> list[Entry]:
        """Returns the files in which a line that matches has been added or removed."""
        return [entry for entry in self.entries("--text", f"-G{pattern}") if entry.is_file]

    def read(self, blob: str) -> str:
        return git.run(self.root, "cat-file", "blob", blob) if blob.strip("0") else ""

    def sizes(self, entries: list[Entry]) -> list[int]:
        ids = "".join(f"{entry.id}\n" for entry in entries)
        asking = ("cat-file", "--batch-check=%(objectsize)")
        return list(map(int, git.run(self.root, *asking, stdin=ids).split())) if ids else []


@dataclass(frozen=True)
class Finding:
    entry: Entry
    fault: str
    goes_back: bool = True
    """If not, or if it has gone back before, the job waits for the person."""

    @property
    def key(self) -> str:
        """Stands for this fault in this content. An approval holds for nothing else."""
        return private.digest(self.entry.path, self.entry.id, self.fault)

    def __str__(self) -> str:
        return text.line(f"{self.entry.path}: {self.fault}", 500)
