"""Finds the files that a watch monitor's globs match."""

import os
import threading
from collections.abc import Iterator, Mapping

from bus.errors import BusError
from bus.watch import roots
from bus.watch.monitors import globs, schema

MOST_FILES = 500_000


class Tree:
    def __init__(
        self, watch: schema.FileFingerprint, folder: str, database: str, stopped: threading.Event
    ) -> None:
        self._wanted = globs.Globs(watch.globs, folder)
        self._ignored = globs.Globs(watch.ignore, folder, hidden=True)
        self._database, self._stopped = database, stopped
        self.bases = self._wanted.bases
        self.folders: set[str] = set()
        """The folders that have been walked."""

    def everything(self) -> set[str]:
        self.folders, found = set(), set[str]()
        for base in self.bases:
            found.update(self.at(base, is_base=True))
            _check_size(len(found))
        return found

    def as_globbed(self, real_paths: set[str]) -> Iterator[str]:
        """Rewrites real paths as the patterns spell them, since a pattern may start at a link."""
        for base in self.bases:
            start, real = os.path.join(base, ""), os.path.join(os.path.realpath(base), "")
            yield from (start + path[len(real) :] for path in real_paths if path.startswith(real))

    def real_places(self, links: Mapping[str, str]) -> dict[str, str]:
        """Maps each path that the patterns name outright to where its files may really lie.

        A pull can add a link to a checkout, so there only the approved `links` are followed.
        """
        places = {}
        for path in self._wanted.named:
            top = roots.checkout(path) or path
            unlinked = os.path.realpath(top) + path.removeprefix(top)
            places[path] = links.get(path, unlinked)
        return places

    def holds(self, real_path: str, places: Mapping[str, str]) -> bool:
        """Whether the patterns match this file where it really lies, and not just a link to it."""
        spellings = (
            os.path.normpath(os.path.join(named, os.path.relpath(real_path, real)))
            for named, real in places.items()
            if (real_path + "/").startswith(os.path.join(real, ""))
        )
        return any(self._wanted.matches(p) and not self._ignored.covers(p) for p in spellings)

    def at(self, path: str, *, is_base: bool = False) -> Iterator[str]:
        """Yields the matching files at or below a path."""
        if self._ignored.covers(path):
            return
        if not os.path.isdir(path):
            yield from [path] if self._wanted.matches(path) else []
        elif is_base or not os.path.islink(path):
            yield from self._walk(path)

    def _walk(self, top: str) -> Iterator[str]:
        ahead, count = [top], 0
        while ahead and not self._stopped.is_set():
            if not self._wanted.may_match_below(path := ahead.pop()):
                continue
            self.folders.add(path)
            try:
                with os.scandir(path) as listing:
                    entries = list(listing)
            except (FileNotFoundError, NotADirectoryError, PermissionError):
                continue
            except OSError as error:
                raise BusError(f"cannot list {path}: {error.strerror}") from None
            is_wanted, is_ignored = self._wanted.names_in(path), self._ignored.names_in(path)
            for entry in entries:
                is_folder = entry.is_dir(follow_symlinks=False)
                if not (is_folder or is_wanted(entry.name)) or is_ignored(entry.name):
                    continue
                if is_folder:
                    ahead.append(entry.path)
                elif not entry.path.startswith(self._database):
                    _check_size(count := count + 1)
                    yield entry.path


def _check_size(files: int) -> None:
    if files > MOST_FILES:
        raise BusError(f"over {MOST_FILES:,} files match; narrow `globs`")
