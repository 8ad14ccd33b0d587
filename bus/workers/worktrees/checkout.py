"""A folder of files, and the git folder that bus knows it to have.

Whatever runs in the folder can rewrite its `.git` file, so bus never asks git to follow that.
"""

import os
import shutil
import stat
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bus import settings
from bus.errors import BusError, UsageError
from bus.system import git
from bus.workers.confinement import drivers
from bus.workers.worktrees import repository

LANDED, OWN = "landed-work", "your-work"
"""What the two sides of a conflict are called."""

# Settings that would hide an edit, refuse a file, or tie bus's copy of an index to the child's.
_OFF = ("submodule.recurse", "core.ignoreStat", "core.safecrlf", "core.splitIndex")
_PLAIN = [word for name in _OFF for word in ("-c", f"{name}=false")]
_READS_NO_FILE = ("rev-parse", "update-ref", "symbolic-ref", "config")


@dataclass(frozen=True)
class Checkout:
    folder: str
    git_folder: str
    index: str | None = None
    """A file that is used in place of its own index."""
    locks: Sequence[int] = ()

    def git(self, *arguments: str, stdin: str = "", **env: str) -> str:
        """Runs git there, with no hook, and with its filters and merge drivers confined."""
        if not self.is_attached():
            raise git.GitError(f"{self.folder} no longer belongs to the repository")
        where = (f"--git-dir={self.git_folder}", f"--work-tree={self.folder}")
        options = (*git.without_hooks(self.folder, *where), *_PLAIN, *where)
        env |= {"GIT_INDEX_FILE": self.index} if self.index else {}
        env |= {} if arguments[0] in _READS_NO_FILE else drivers.variables(self.folder, *where)
        return git.run(self.folder, *options, *arguments, stdin=stdin, locks=self.locks, env=env)

    def ask(self, *arguments: str) -> str | None:
        try:
            return self.git(*arguments)
        except git.GitError:
            return None

    def paths(self, command: str, *arguments: str) -> list[str]:
        return git.paths(self.git(command, "-z", *arguments))

    def update_index(self, paths: Sequence[str], *options: str) -> None:
        if paths:
            self.git("update-index", *options, "-z", "--stdin", stdin="\0".join(paths) + "\0")

    def is_attached(self) -> bool:
        """Whether it is a real folder, which takes its settings from the repository around it."""
        own = Path(self.git_folder)
        if os.path.realpath(self.folder) != self.folder or not os.path.isdir(self.folder):
            return False
        try:
            common = os.fsdecode((own / "commondir").read_bytes()).removesuffix("\n")
            return (own / common).samefile(own.parents[1])
        except FileNotFoundError:  # A submodule's has no such file.
            return (own / "objects").is_dir() and own.parent.name != "worktrees"
        except (OSError, ValueError):
            return False

    def restore_link(self) -> None:
        """Points its `.git` file at its git folder."""
        link = os.path.join(self.folder, ".git")
        remove(link)
        Path(link).write_bytes(os.fsencode(f"gitdir: {self.git_folder}\n"))

    def inside(self, subfolder: str) -> str:
        """Returns that folder of it, or else its top. It never leads out through a link."""
        path = os.path.normpath(os.path.join(self.folder, subfolder))
        is_inside = Path(path).resolve().is_relative_to(self.folder) and os.path.isdir(path)
        return path if is_inside else self.folder

    def apply(self, base: str, commit: str, onto: str) -> bool:
        """Adds the change from `base` to `commit` to its files and index, which are at `onto`.

        Returns False if it conflicts. Unlike `git merge` and `git cherry-pick`, this command
        has no settings that stash, sign or replay, and leaves no merge in progress. Unlike
        `git merge-tree`, it needs no recent git.
        """
        # git refuses to merge into a file that seems edited, as one does whose line ends it would
        # change. It does merge into one that is missing.
        unclean = [path for path in self.paths("ls-files", "--modified") if self._is_a_file(path)]
        for path in unclean:
            os.unlink(os.path.join(self.folder, path))
        labels = {f"GITHEAD_{onto}": LANDED, f"GITHEAD_{commit}": OWN}
        try:
            self.git("merge-recursive", base, "--", onto, commit, **labels)
        except git.GitError:
            if not self.paths("ls-files", "--unmerged"):
                raise
            return False
        finally:
            for path in unclean:
                self.ask("checkout-index", "--quiet", "--", path)
        return True

    def _is_a_file(self, path: str) -> bool:
        return os.path.isfile(os.path.join(self.folder, path))


def stem(root: str) -> str:
    """Returns the start of the path of each worktree that bus makes for this checkout."""
    beside = inner = root
    while outer := git.ask(inner, "rev-parse", "--show-superproject-working-tree"):
        beside, inner = f"{outer}-{os.path.basename(root)}", outer
    place, name = os.path.split(beside)
    if chosen := settings.load().worktrees:
        place = chosen
    elif not os.access(place, os.W_OK):  # As in a dev container.
        place = os.path.expanduser("~/.local/share/bus/worktrees")
    place = os.path.realpath(place)
    if chosen and Path(place).is_relative_to(inner):
        raise UsageError(
            f"worktrees in {settings.path()} is inside {inner}, whose files a check would then "
            "find; name a folder outside it"
        )
    return os.path.join(place, name)


def add(root: str, folder: str, commit: str, locks: Sequence[int] = ()) -> Checkout:
    """Registers a worktree at the commit. It has no files yet."""
    adding = ("worktree", "add", "--quiet", "--detach", "--no-checkout", folder, commit)
    try:
        with repository.changing_worktrees(root):
            repository.change(root, *adding, locks=locks)
        git_folder = git.run(folder, "rev-parse", "--absolute-git-dir")
    except git.GitError as error:
        raise BusError(
            f"git could not add a worktree ({error})",
            f"fix that, or name another place as worktrees in {settings.path()}",
        ) from None
    # A submodule's settings name its own folder, and with worktreeConfig each worktree obeys that.
    if git.ask(folder, "rev-parse", "--show-toplevel") != folder:
        git.run(
            folder, "config", "--file", f"{git_folder}/config.worktree", "core.worktree", folder
        )
    # git-crypt looks for its keys in each worktree's own git folder.
    keys = os.path.join(root, git.run(root, "rev-parse", "--git-path", "git-crypt"))
    if os.path.isdir(keys):
        os.symlink(os.path.realpath(keys), os.path.join(git_folder, "git-crypt"))
    return Checkout(folder, git_folder)


def discard(root: str, folder: str) -> None:
    """Deletes a worktree, whatever it holds."""
    remove(folder)
    with repository.changing_worktrees(root), suppress(git.GitError):
        repository.change(root, "worktree", "remove", "--force", "--force", folder)


def remove(path: str) -> None:
    """Deletes a file or a whole folder, and follows no link."""
    if os.path.islink(path) or not os.path.isdir(path):
        Path(path).unlink(missing_ok=True)
        return
    shutil.rmtree(path, ignore_errors=True)
    if os.path.lexists(path):  # Some tools make their folders read-only.
        os.chmod(path, stat.S_IRWXU)
        for name in os.listdir(path):
            remove(os.path.join(path, name))
        os.rmdir(path)
