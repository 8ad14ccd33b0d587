"""A child's own git worktree: making it, measuring the work in it, and removing it."""

import fcntl
import json
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from bus.errors import BusError
from bus.system import files, git
from bus.workers import private, repository, submodules, unclaimed

_RECORD = "bus.json"  # In the worktree's git folder. It marks the worktree as bus's.
_MOST_PATHS = 100
_CACHES = {"__pycache__", "node_modules", ".venv", "venv", ".DS_Store", ".coverage"}


@dataclass
class Worktree:
    root: str
    """The checkout that it was made from."""
    folder: str
    git_folder: str
    branch: str
    base: str
    into: str | None
    copied: list[str]
    """The ignored files that it was given."""
    job: int | None = None
    """The last job that it was given to."""
    is_set_up: bool = False
    has_landed: bool = False
    from_setup: dict[str, str] = field(default_factory=dict)
    """The uncommitted paths that `setup` wrote, each with its size and time."""
    others_ignored: list[str] = field(default_factory=list)
    """The ignored paths that are not the child's: those of `setup`, and of checks."""
    checking: list[str] = field(default_factory=list)
    """While a check runs: the commit that is checked, and the child's own last one."""

    def git(self, *arguments: str, stdin: str = "") -> str:
        """Runs git on the recorded git folder, and runs none of the child's programs."""
        if not self._is_attached():
            raise git.GitError(f"{self.git_folder} no longer belongs to the repository")
        where = (f"--git-dir={self.git_folder}", f"--work-tree={self.folder}")
        return git.run(self.folder, *git.NO_HOOKS, *where, *arguments, stdin=stdin)

    def _is_attached(self) -> bool:
        """Whether its git folder still takes its settings from the repository around it."""
        own = Path(self.git_folder)
        try:
            common = os.fsdecode((own / "commondir").read_bytes()).removesuffix("\n")
            return (own / common).samefile(own.parents[1])
        except (OSError, ValueError):
            return False

    def save(self) -> None:
        files.replace(f"{self.git_folder}/{_RECORD}", json.dumps(asdict(self)).encode())

    def lock(self) -> BinaryIO | None:
        """Marks it as in use until the file is closed, or returns None if it is already.

        Unlike filelock's, this lock can be shared with the processes that work in the worktree.
        """
        file = Path(self.git_folder, "bus-in-use").open("ab")  # noqa: SIM115
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            return None
        return file

    def counterpart(self, folder: str) -> str:
        """Returns its own version of a folder in the checkout that it was made from."""
        inside = os.path.join(self.folder, os.path.relpath(os.path.realpath(folder), self.root))
        return os.path.normpath(inside) if os.path.isdir(inside) else self.folder

    def head(self) -> str:
        return self.git("rev-parse", "HEAD")

    def uncommitted(self) -> list[str]:
        submodules.require_no_other_repository(self)
        options = ("--no-renames", "--untracked-files=all", "--ignore-submodules=none")
        status = self.git("--no-optional-locks", "status", "--porcelain", "-z", *options)
        return sorted(
            {entry[3:] for entry in git.paths(status)} - {*self.copied, *self.as_set_up()}
        )

    def _stamp(self, path: str) -> str:
        try:
            facts = Path(self.folder, path).lstat()
        except OSError:
            return "gone"
        return f"{facts.st_size} {facts.st_mtime_ns}"

    def as_set_up(self) -> list[str]:
        """Returns the paths that `setup` wrote and nobody has changed since. They are no work."""
        return [path for path, stamp in self.from_setup.items() if self._stamp(path) == stamp]

    def note_what_setup_wrote(self) -> None:
        self.from_setup = {path: self._stamp(path) for path in self.uncommitted()}
        self.others_ignored = self.ignored()

    def ignored(self) -> list[str]:
        """Returns the ignored files and folders that its child has made, apart from caches."""
        listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        made = {*git.paths(self.git(*listing, "--no-empty-directory"))}
        above = {f"{folder}/" for path in made for folder in Path(path).parents}
        return [
            path
            for path in sorted(made - above - {*self.others_ignored, *self.copied})
            if not _CACHES.intersection(Path(path).parts)
            and not os.path.exists(os.path.join(self.folder, path, "CACHEDIR.TAG"))
        ]

    def measure(self, since: str | None = None) -> dict[str, Any]:
        """Returns the report's fields for its work since that commit, or else its base."""
        head = self.head()
        since = since or self._start()
        numbers = self.git("diff", "--numstat", "-z", "--no-renames", f"{since}...{head}", "--")
        changes = [row.split("\t", 2) for row in git.paths(numbers)]
        return {
            "branch": self.branch,
            "head": head,
            "commits": int(
                self.git("rev-list", "--count", "--no-merges", f"{since}..{head}", "--")
            ),
            "files": len(changes),
            "insertions": sum(int(row[0]) for row in changes if row[0] != "-"),
            "deletions": sum(int(row[1]) for row in changes if row[1] != "-"),
            "uncommitted": self.uncommitted()[:_MOST_PATHS],
            "ignored": self.ignored()[:_MOST_PATHS],
        }

    def diff(self, since: str | None, size: int) -> bytes:
        """Returns the first `size` bytes of the patch of the work that `measure` counts."""
        plain = ("--no-ext-diff", "--no-textconv", "--no-color", "--submodule=short")
        with tempfile.NamedTemporaryFile() as patch:  # So that a huge one fills no memory.
            commits = f"{since or self._start()}...HEAD"
            self.git("diff", *plain, f"--output={patch.name}", commits, "--")
            return patch.read(size)

    def _start(self) -> str:
        return (self.into and repository.tip(self.root, self.into)) or self.base

    def is_merged_into(self, commit: str | None) -> bool:
        """Whether that commit has all of its work, so that removing it would lose nothing."""
        ends = {self.head(), repository.tip(self.root, self.branch)} - {None}
        is_merged = commit and all(repository.contains(self.root, commit, f"{end}") for end in ends)
        return bool(is_merged) and not (
            self.uncommitted() or submodules.with_unshared_commits(self, self.base)
        )

    def is_starting(self) -> bool:
        """Whether it is so new that its supervisor may be yet to lock it."""
        age = time.time() - Path(self.git_folder, _RECORD).stat().st_mtime
        return not self.is_set_up and age < private.TIME_TO_START

    def remove(self) -> None:
        with suppress(OSError):  # git removes none whose link back has been rewritten.
            link = Path(self.folder, ".git")
            link.unlink(missing_ok=True)
            link.write_bytes(os.fsencode(f"gitdir: {self.git_folder}\n"))
        with unclaimed.noted(self.root, self.folder, self.branch):
            _remove(self.root, self.folder, self.branch)


@contextmanager
def added(
    root: str, label: str, base: str, into: str | None, *, with_hooks: bool
) -> Iterator[Worktree]:
    """Makes a worktree beside the repository, on a new branch.

    If the block fails, or this process dies in it, neither is left behind.
    """
    folder, branch = _unused(root, label)
    with unclaimed.noted(root, folder, branch) as note:
        try:
            try:
                with repository.changing_worktrees(root):
                    adding = ("worktree", "add", "--quiet", "--no-track", "-b", branch)
                    hooks = () if with_hooks else git.NO_HOOKS
                    git.run(root, *hooks, *adding, folder, base, locks=[note])
                git_folder = git.run(folder, "rev-parse", "--absolute-git-dir")
            except git.GitError as error:
                raise BusError(
                    f"git could not add a worktree ({error})", "fix that first"
                ) from None
            yield Worktree(root, folder, git_folder, branch, base, into, copied=[])
        except BaseException:
            _remove(root, folder, branch)
            raise


def remove_abandoned(root: str) -> None:
    for folder, branch in unclaimed.abandoned(root):
        _remove(root, folder, branch)


def add_again(old: Worktree, base: str) -> Worktree:
    """Makes a removed worktree again in its place, on its branch or else a new one at the base."""
    root, folder, branch = old.root, old.folder, old.branch
    remove_abandoned(root)
    onto = (
        (folder, branch)
        if repository.tip(root, branch)
        else ("--no-track", "-b", branch, folder, base)
    )
    try:
        with repository.changing_worktrees(root):
            git.ask(root, *git.NO_HOOKS, "worktree", "remove", folder)  # If it was only deleted.
            git.run(root, *git.NO_HOOKS, "worktree", "add", "--quiet", *onto)
    except git.GitError as error:
        raise BusError(f"git could not make {folder} again ({error})", "fix that first") from None
    git_folder = git.run(folder, "rev-parse", "--absolute-git-dir")
    return Worktree(root, folder, git_folder, branch, old.base, old.into, copied=[])


def _unused(root: str, label: str) -> tuple[str, str]:
    """Returns a folder outside every checkout that holds the repository, and a branch."""
    beside = inner = root
    while outer := git.ask(inner, "rev-parse", "--show-superproject-working-tree"):
        beside, inner = f"{outer}-{os.path.basename(root)}", outer
    # A name may hold dots, which git allows only singly, and not at the end.
    label = "-".join(re.findall(r"[\w-]+", label))
    prefix = "bus-" if repository.tip(root, "bus") else "bus/"
    while os.path.lexists(f"{beside}-{label}") or repository.tip(root, prefix + label):
        label += "x"
    return f"{beside}-{label}", prefix + label


def _remove(root: str, folder: str, branch: str) -> None:
    with repository.changing_worktrees(root):
        git.ask(root, *git.NO_HOOKS, "worktree", "remove", "--force", "--force", folder)
        git.ask(root, *git.NO_HOOKS, "branch", "-D", "--", branch)


def all_of(root: str) -> list[Worktree]:
    """Returns the repository's worktrees that bus made.

    A child can write its git folder, so a folder counts only if it links back to that.
    """
    found = []
    for path in Path(git.common_folder(root) or root).glob(f"worktrees/*/{_RECORD}"):
        try:
            folder = path.parent / path.with_name("gitdir").read_text().removesuffix("\n")
            where = {
                "root": root,
                "folder": str(folder.parent.resolve()),
                "git_folder": str(path.parent),
            }
            worktree = Worktree(**json.loads(path.read_bytes()) | where)
            link = os.fsdecode(folder.read_bytes()).removeprefix("gitdir: ").removesuffix("\n")
            is_linked = folder.name == ".git" and (folder.parent / link).samefile(path.parent)
            is_sound = _is_sound(worktree)
        except (OSError, ValueError, TypeError, AttributeError):
            continue
        if is_linked and is_sound:
            found.append(worktree)
    return found


def _is_sound(worktree: Worktree) -> bool:
    """Whether a record that was read from a file has values that bus could have written."""
    lists = worktree.copied, worktree.others_ignored, worktree.checking
    words = [worktree.branch, worktree.into or "", *chain(*lists, worktree.from_setup.keys())]
    return (
        all(isinstance(each, list) for each in lists)
        and "\0" not in "".join(words)
        and worktree.branch.startswith(("bus/", "bus-"))
        and worktree.base.isalnum()
    )


def remove_merged(root: str, *, only_landed: bool = False) -> list[str]:
    """Removes bus's worktrees that are unused, clean and merged, and returns their folders.

    One is merged if the branch that it was to land on, or the checkout's HEAD, has all its work.
    """
    remove_abandoned(root)
    removed = []
    for worktree in all_of(root):
        try:
            is_kept = not worktree.has_landed and (only_landed or worktree.is_starting())
            if is_kept or not (lock := worktree.lock()):
                continue
            with lock:
                targets = (worktree.into and repository.tip(root, worktree.into), "HEAD")
                has_results = not worktree.has_landed and worktree.ignored()
                if (
                    worktree.folder != root
                    and not has_results
                    and any(map(worktree.is_merged_into, targets))
                ):
                    worktree.remove()
                    removed.append(worktree.folder)
        except (OSError, git.GitError):
            continue  # Another process has just removed it, or it is damaged and is kept.
    return removed


def copy_ignored(worktree: Worktree, patterns: list[str]) -> None:
    """Gives it the checkout's ignored files that match. No link is followed, or copied."""
    if not patterns:
        return
    matching = [f"--exclude={pattern}" for pattern in patterns]
    named = git.run(
        worktree.root, *git.NO_HOOKS, "ls-files", "-z", "--others", "--ignored", *matching
    )
    ignored = git.ask(worktree.root, *git.NO_HOOKS, "check-ignore", "-z", "--stdin", stdin=named)
    for path in git.paths(ignored):
        source, target = Path(worktree.root, path), Path(worktree.folder, path)
        is_plain = source.resolve() == source and source.is_file() and target.resolve() == target
        if is_plain and not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source, target)
            worktree.copied.append(path)
    worktree.save()
