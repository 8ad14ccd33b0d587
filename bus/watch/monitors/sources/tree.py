"""The files that a monitor's globs match."""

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
        """Those that have been entered."""

    def everything(self) -> set[str]:
        self.folders, found = set(), set[str]()
        for base in self.bases:
            found.update(self.at(base, is_base=True))
            _check_size(len(found))
        return found

    def as_globbed(self, real_paths: set[str]) -> Iterator[str]:
        """A pattern may start at a link."""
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
        return any(
            globs.matches(self._wanted.at(path)) and not self._ignored.covers(path)
            for path in spellings
        )

    def at(self, path: str, *, is_base: bool = False) -> Iterator[str]:
        """The matching files at or below a path."""
        wanted = self._wanted.at(path)
        if not wanted or self._ignored.covers(path):
            return
        if not os.path.isdir(path):
            yield from [path] if globs.matches(wanted) else []
        elif is_base or not os.path.islink(path):
            yield from self._walk(path, wanted, self._ignored.at(path))

    def _walk(self, top: str, wanted: globs.Rest, ignored: globs.Rest) -> Iterator[str]:
        ahead, count = [(top, wanted, ignored)], 0
        while ahead and not self._stopped.is_set():
            path, wanted, ignored = ahead.pop()
            self.folders.add(path)
            try:
                with os.scandir(path) as listing:
                    entries = list(listing)
            except (FileNotFoundError, NotADirectoryError, PermissionError):
                continue
            except OSError as error:
                raise BusError(f"cannot list {path}: {error.strerror}") from None
            for entry in entries:
                rest = self._wanted.below(wanted, entry.name)
                rest_ignored = ignored and self._ignored.below(ignored, entry.name)
                if not rest or globs.matches(rest_ignored):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    ahead += [(entry.path, rest, rest_ignored)] if globs.goes_on(rest) else []
                elif globs.matches(rest) and not entry.path.startswith(self._database):
                    _check_size(count := count + 1)
                    yield entry.path


def _check_size(files: int) -> None:
    if files > MOST_FILES:
        raise BusError(f"over {MOST_FILES:,} files match; narrow `globs`")
