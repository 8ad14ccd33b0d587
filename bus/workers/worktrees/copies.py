"""Copies the ignored files that `.worktreeinclude` names from the user's checkout to a worktree.

No copy leads back into the checkout: a link or a path in a script that did would let a child, or
a check, change the user's own files. Each is made to name the worktree instead.
"""

import os
import re
import shutil
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from bus.system import git
from bus.workers.worktrees import checkout, repository
from bus.workers.worktrees.checkout import Checkout

_LARGEST_SCRIPT = 1 << 20


@dataclass
class Copies:
    paths: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    """What matches, but cannot be copied: a pipe, a socket, another worktree."""
    has_changed: bool = False
    """Whether any was missing or out of date."""


def copy(root: str, patterns: list[str], target: Checkout) -> Copies:
    """Brings the copies up to date. It writes through no link, and over no tracked file."""
    return _Copier(root, target).run(_matching(root, patterns)) if patterns else Copies()


def _matching(root: str, patterns: list[str]) -> list[str]:
    listing = ("ls-files", "-z", "--others", "--ignored", *(f"--exclude={p}" for p in patterns))
    return repository.ignored_among(root, git.paths(git.run(root, *listing)))


class _Copier:
    def __init__(self, root: str, target: Checkout) -> None:
        self._root, self._folder, self._copies = root, target.folder, Copies()
        self._tracked = set(target.paths("ls-files"))
        self._made_folders = {""}
        self._linked: list[str] = []
        self._folders: dict[Path, str] = {}
        self._root_in_text = re.compile(
            rb"(?<![\w.~-])" + re.escape(os.fsencode(root)) + rb"(?![\w.-])"
        )

    def run(self, paths: list[str]) -> Copies:
        waiting, seen = [path.rstrip("/") for path in paths], set()
        while waiting:
            if (path := waiting.pop()) not in seen and path not in self._tracked:
                seen.add(path)
                try:
                    waiting += self._copy(path)
                except (PermissionError, FileNotFoundError):
                    self._copies.left_out.append(path)
            if not waiting:  # What the links lead to is copied too, if git would not bring it.
                waiting, self._linked = repository.ignored_among(self._root, self._linked), []
        return self._copies

    def _copy(self, path: str) -> Iterator[str]:
        """Copies a file or a link. Of a folder, it yields the paths inside."""
        source = os.path.join(self._root, path)
        real = Path(os.path.realpath(source))
        is_link = os.path.islink(source)
        if is_link and real.is_relative_to(self._root):
            self._link(path, os.path.relpath(real, os.path.dirname(source)))
            if real.exists() and str(real) != self._root:
                self._linked.append(str(real.relative_to(self._root)))
        elif is_link and Path(self._root).is_relative_to(real):
            self._copies.left_out.append(path)
        elif is_link and real in self._folders:
            self._link(path, os.path.relpath(self._folders[real], os.path.dirname(path) or "."))
        elif is_link and (not real.exists() or (real.is_file() and os.access(real, os.X_OK))):
            self._link(path, str(real))  # A program, as a venv's Python, may run only in its place.
        elif real.is_file():
            self._write(path, real)
        elif real.is_dir() and not (real / ".git").is_file():  # That would be another worktree.
            self._folders[real] = path
            self._make_folder(path)
            yield from (f"{path}/{name}" for name in os.listdir(real))
        else:
            self._copies.left_out.append(path)

    def _make_folder(self, path: str) -> bool:
        """Returns False if a tracked file is in the way."""
        if path not in self._made_folders:
            if path in self._tracked or not self._make_folder(os.path.dirname(path)):
                return False
            folder = os.path.join(self._folder, path)
            if os.path.islink(folder) or not os.path.isdir(folder):
                checkout.remove(folder)
                os.mkdir(folder)
            self._made_folders.add(path)
        return True

    def _place(self, path: str) -> str | None:
        if not self._make_folder(os.path.dirname(path)):
            self._copies.left_out.append(path)
            return None
        self._copies.paths.append(path)
        return os.path.join(self._folder, path)

    def _link(self, path: str, to: str) -> None:
        if (place := self._place(path)) and not (
            os.path.islink(place) and os.readlink(place) == to
        ):
            checkout.remove(place)
            os.symlink(to, place)
            self._copies.has_changed = True

    def _write(self, path: str, source: Path) -> None:
        facts = source.stat()
        if not (place := self._place(path)) or _is_a_copy_of(place, facts):
            return
        checkout.remove(place)
        self._copies.has_changed = True
        content = source.read_bytes() if facts.st_size <= _LARGEST_SCRIPT else b"\0"
        if b"\0" in content:
            shutil.copyfile(source, place)
        else:
            folder = os.fsencode(self._folder)
            Path(place).write_bytes(self._root_in_text.sub(lambda _: folder, content))
        shutil.copystat(source, place)


def _is_a_copy_of(place: str, source: os.stat_result) -> bool:
    try:
        facts = os.lstat(place)
    except FileNotFoundError:
        return False
    return stat.S_ISREG(facts.st_mode) and facts.st_mtime_ns == source.st_mtime_ns
