"""What a gate is given, and what it may find."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from bus import text
from bus.system import git
from bus.workers import private
from bus.workers.worktrees import changes
from bus.workers.worktrees.changes import Entry

Question = Literal["protected", "changed_tests", "no_change"]
"""What a job may have a good reason for. Its child is asked once, and that costs no round."""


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

    @cached_property
    def by_path(self) -> dict[str, Entry]:
        """Here a file that has been moved is one that is gone, and one that is new."""
        return {entry.path: entry for entry in self.entries("--no-renames")}

    def adding(self, pattern: str) -> list[Entry]:
        """Returns the files in which a line that matches has been added or removed."""
        return [entry for entry in self.entries("--text", f"-G{pattern}") if entry.is_file]

    def read(self, blob: str) -> str:
        """What is absent, or a submodule, is empty."""
        return (blob.strip("0") and git.ask(self.root, "cat-file", "blob", blob)) or ""

    def sizes(self, entries: list[Entry]) -> list[int]:
        ids = "".join(f"{entry.id}\n" for entry in entries)
        asking = ("cat-file", "--batch-check=%(objectsize)")
        return list(map(int, git.run(self.root, *asking, stdin=ids).split())) if ids else []


@dataclass(frozen=True)
class Finding:
    path: str
    content: str
    """The id of the file's blob, or the text of the part that is at fault."""
    fault: str
    goes_back: bool = True
    """If not, or if it has gone back before, the job waits for the person."""
    question: Question | None = None
    diff: str = ""
    """For the person who is asked to approve it."""

    @classmethod
    def about(cls, entry: Entry, fault: str, *, goes_back: bool = True) -> "Finding":
        return cls(entry.path, entry.id, fault, goes_back)

    @property
    def key(self) -> str:
        """Stands for this fault in this content. An approval holds for nothing else."""
        return private.digest(self.path, self.content, self.fault)

    @property
    def is_only_flagged(self) -> bool:
        """Whether its job lands, with a flag, once its child has been asked."""
        return self.question in ("changed_tests", "no_change")

    def __str__(self) -> str:
        return text.line(f"{self.path}: {self.fault}" if self.path else self.fault, 500)


def matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """A pattern with no slash matches at any depth, and one for a folder matches all in it."""
    from wcmatch import glob  # Slow to import, and only a lander needs it.

    whole = []
    for pattern in patterns:
        sign, pattern = "!" * pattern.startswith("!"), pattern.removeprefix("!").rstrip("/")
        pattern = pattern.removeprefix("./").lstrip("/") if "/" in pattern else f"**/{pattern}"
        whole += [sign + pattern, f"{sign}{pattern}/**"]
    flags = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | glob.NEGATE | glob.IGNORECASE
    return glob.compile(whole, flags=flags, limit=0).match
