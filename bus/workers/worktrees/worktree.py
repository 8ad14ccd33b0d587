"""A child's own git worktree: what bus knows of it, and making and removing it.

The child can write the worktree's git folder, so the record is kept with bus's private files.
"""

import hashlib
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import BinaryIO

from bus.errors import BusError
from bus.system import git
from bus.workers import private
from bus.workers.confinement import drivers
from bus.workers.worktrees import checkout, half_made, repository
from bus.workers.worktrees.checkout import Checkout

_LOCK = "bus-in-use"  # In the worktree's git folder. It also marks the worktree as bus's.
_LARGEST_HASHED = 1 << 20


@dataclass
class Worktree:
    root: str
    """The checkout that it was made from."""
    folder: str
    git_folder: str
    branch: str
    base: str
    """The commit on which its work is built."""
    into: str | None
    job: int | None = None
    """The last job that it was given to."""
    copied: list[str] = field(default_factory=list)
    given: dict[str, str] = field(default_factory=dict)
    """The fingerprint of each file that was copied, or that `setup` wrote."""
    is_set_up: bool = False
    childs_own: list[str] = field(default_factory=list)
    """The paths that were the child's before `setup` ran again. They stay so, whatever it does."""
    from_later_setup: list[str] = field(default_factory=list)
    """What `setup` wrote only once the child had worked, as a lock file. The child may stage it."""
    landed: str | None = None
    """A commit with its content, as that was when its work landed."""
    moving: list[str] = field(default_factory=list)
    """While it is brought onto a tip: the old base, its work as a commit, and that tip."""
    is_from_format_2: bool = False
    """Its record has been taken over, and no try has used it since."""

    @property
    def checkout(self) -> Checkout:
        return Checkout(self.folder, self.git_folder)

    @property
    def label(self) -> str:
        return self.branch[len("bus/") :]

    def head(self) -> str:
        return self.checkout.git("rev-parse", "HEAD")

    def save(self) -> None:
        private.save(record_of(self.root, self.folder), asdict(self))

    def lock(self) -> BinaryIO | None:
        """Marks it as in use until the file is closed, or returns None if it is already."""
        return private.try_lock(Path(self.git_folder, _LOCK))

    @property
    def is_locked_by_the_user(self) -> bool:
        return Path(self.git_folder, "locked").exists()

    def fingerprint(self, path: str) -> str:
        return fingerprint(self.folder, path)

    def is_as_given(self, path: str) -> bool:
        return path in self.given and self.given[path] == self.fingerprint(path)

    def remove(self) -> None:
        with half_made.noted(self.root, self.folder, self.branch):
            _remove(self.root, self.folder, self.branch)
        checkout.remove(self.git_folder)  # git keeps it if the child has rewritten its link.


def fingerprint(folder: str, path: str) -> str:
    """Returns what changes if the file's content does."""
    file = Path(folder, path)
    try:
        facts = file.lstat()
        if stat.S_ISLNK(facts.st_mode):
            return f"link {os.readlink(file)}"
        if not stat.S_ISREG(facts.st_mode):
            return "no file"
        if facts.st_size > _LARGEST_HASHED:
            return f"{facts.st_size} {facts.st_mtime_ns}"
        return hashlib.sha256(file.read_bytes()).hexdigest()[:20]
    except OSError:
        return "gone"


def record_of(root: str, folder: str) -> Path:
    return private.of_project(root) / "worktrees" / private.digest(folder)


def _load(record: Path) -> Worktree | None:
    """Returns None if the person has removed the worktree, or put one of their own in its place."""
    with suppress(TypeError):
        found = Worktree(**private.load(record))
        if os.path.isdir(found.folder) and Path(found.git_folder, _LOCK).exists():
            return found
    return None


def find(root: str, folder: str) -> Worktree | None:
    return _load(record_of(root, folder))


def all_of(root: str) -> list[Worktree]:
    records = sorted(private.of_project(root).glob("worktrees/" + "?" * 32))
    return list(filter(None, map(_load, records)))


@contextmanager
def added(
    root: str, label: str, base: str, into: str | None, *, with_hooks: bool
) -> Iterator[Worktree]:
    """Makes a worktree on a new branch.

    If the block fails, or this process dies in it, neither is left behind.
    """
    folder, branch = _unused(root, label)
    with half_made.noted(root, folder, branch) as note:
        try:
            made = _add(root, folder, branch, base, [note], with_hooks=with_hooks)
            yield Worktree(root, folder, made.git_folder, branch, base, into)
        except BaseException:
            _remove(root, folder, branch)
            raise


def add_again(root: str, folder: str, branch: str, base: str, into: str | None) -> Worktree:
    """Makes a removed worktree again in its place, on its branch or else a new one at the base."""
    remove_abandoned(root)
    if os.path.lexists(folder):
        raise BusError(f"{folder} is no longer a worktree of bus's", "move it away")
    checkout.discard(root, folder)  # If it was only deleted, git still lists it.
    if tip := repository.tip(root, branch):
        base = git.ask(root, "merge-base", tip, base) or tip
    made = _add(root, folder, branch, tip or base, [], with_hooks=False)
    return Worktree(root, folder, made.git_folder, branch, base, into)


def _add(
    root: str, folder: str, branch: str, commit: str, locks: list[int], *, with_hooks: bool
) -> Checkout:
    made = checkout.add(root, folder, commit, locks)
    Path(made.git_folder, _LOCK).touch()
    filling = ("checkout", "--quiet", "--force", "--no-recurse-submodules", "--no-track", "-B")
    try:
        # From a branch with no commit, a post-checkout hook is told that the worktree is new.
        made.git("symbolic-ref", "HEAD", f"refs/heads/{branch}")
        hooks = [] if with_hooks else git.without_hooks(folder)
        if git.run(folder, "rev-parse", "--show-toplevel") != folder:
            raise git.GitError("its settings name another folder as core.worktree")
        env, words = drivers.variables(folder), (*hooks, *filling, branch, commit, "--")
        git.run(folder, *words, locks=locks, env=env, with_hooks=with_hooks)
    except git.GitError as error:
        raise BusError(f"git could not fill a worktree ({error})", "fix that first") from None
    return made


def remove_abandoned(root: str) -> None:
    for folder, branch in half_made.abandoned(root):
        _remove(root, folder, branch)


def _unused(root: str, label: str) -> tuple[str, str]:
    """Returns a folder and a branch."""
    stem = checkout.stem(root)
    # A name may hold dots, which git allows only singly, and not at the end.
    label = "-".join(re.findall(r"[\w-]+", label))
    prefix = "bus-" if repository.tip(root, "bus") else "bus/"
    while os.path.lexists(f"{stem}-{label}") or repository.tip(root, prefix + label):
        label += "x"
    return f"{stem}-{label}", prefix + label


def _remove(root: str, folder: str, branch: str) -> None:
    record_of(root, folder).unlink(missing_ok=True)
    checkout.discard(root, folder)
    with repository.changing_worktrees(root), suppress(git.GitError):
        repository.change(root, "branch", "-D", "--", branch)
