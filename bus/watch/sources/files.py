"""`file-fingerprint`: the content of files. Events say where to look; only content decides."""

import hashlib
import os
import stat
import threading
import time
from collections.abc import Callable, Iterator

from bus.errors import BusError
from bus.store import errorlog
from bus.watch import globs, redaction, schema
from bus.watch.catalog import printable
from bus.watch.sources import file_events
from bus.watch.sources.base import Found, Item, Known, Source, folder

MOST_FILES = 500_000
_LARGEST_TEXT = 256 * 1024
_TEXT_ROOM = 4 << 20  # Bytes of text that one monitor keeps for diffs.
_STORM = 2000  # After this many events at once, the system may have dropped others.
_SCAN_SHARE = 1 / 5000  # Of one core, for the scans that catch what events miss.


class Files(Source):
    def __init__(
        self, watch: schema.FileFingerprint, root: str, database: str, stopped: threading.Event
    ) -> None:
        super().__init__(watch.interval)
        self._folder, self._database, self._stopped = folder(root, watch.cwd), database, stopped
        self._wanted = globs.Globs(watch.globs, self._folder)
        self._ignored = globs.Globs(watch.ignore, self._folder, hidden=True)
        self._is_interval_chosen = "interval" in watch.model_fields_set
        self._least_interval = self._interval
        self._is_scan_owed = True
        self._stamps: dict[str, int] = {}
        self._folders: set[str] = set()
        self._text_sizes: dict[str, int] = {}
        self._text_room = _TEXT_ROOM
        self._wake: Callable[[], None] | None = None
        self._listeners: list[file_events.Listener] = []
        self._plan: set[tuple[str, bool, int]] = set()
        self._lock = threading.Lock()
        self._touched: set[str] = set()

    def follow(self, wake: Callable[[], None]) -> None:
        self._wake = wake

    def close(self) -> None:
        for listener in self._listeners:
            listener.close()

    def wait(self) -> float:
        return 0 if self._touched else super().wait()

    @property
    def _is_deaf(self) -> bool:
        return any(listener.failure for listener in self._listeners)

    def _heard(self, paths: set[str]) -> None:
        with self._lock:
            self._touched |= {path for path in paths if not path.startswith(self._database)}
        if self._wake:
            self._wake()

    def _listen(self, touched: set[str]) -> bool:
        """True if it had to listen anew, and so may have missed something."""
        plan = file_events.plan(self._wanted.bases)
        # A folder that is deleted and made again can get the same inode, but not the same watch.
        is_shaken = any(listened in touched for listened, _, _ in self._plan)
        was_deaf = self._is_deaf
        if not self._wake or (plan == self._plan and not is_shaken and not was_deaf):
            return False
        self.close()
        self._plan, self._listeners = plan, []
        for depth in {is_deep for _, is_deep, _ in plan}:
            folders = [listened for listened, is_deep, _ in plan if is_deep == depth]
            self._listeners.append(listener := file_events.Listener(folders, depth, self._heard))
            if listener.failure and not was_deaf and all(map(os.path.isdir, folders)):
                words = f"no file events in {folders[0]} ({listener.failure}), so it is polled"
                errorlog.write(self._database, words)
        if file_events.plan(self._wanted.bases) != plan:  # As in the middle of `mkdir -p`.
            self._listen(set())
        return True

    def look(self, known: Known) -> Found:
        with self._lock:
            touched, self._touched = self._touched, set()
        self._is_scan_owed |= self._listen(touched) or super().wait() <= 0 or len(touched) > _STORM
        paths = set(self._as_globbed(touched))
        for path in paths & self._stamps.keys():
            self._stamps[path] = 0  # A write within one tick of the clock leaves the same stamp.
        if self._is_scan_owed:
            return self._scan(known)
        present = {each for path in paths for each in self._at(path)}
        found = self._compare(present, known)
        if emptied := tuple(path + "/" for path in paths & self._folders):
            paths |= {path for path in self._stamps if path.startswith(emptied)}
        for path in (paths - present) & self._stamps.keys():
            self._forget(path)
        keys = (self._key(path) for path in paths if path not in self._stamps)
        return found | dict.fromkeys(key for key in keys if key in known)

    def _scan(self, known: Known) -> Found:
        began, self._looked_at = time.thread_time(), time.time()
        self._folders = set()
        present = {each for base in self._wanted.bases for each in self._at(base, is_base=True)}
        walking = time.thread_time() - began
        for path in self._stamps.keys() - present:
            self._forget(path)
        found = self._compare(present, known)
        self._is_scan_owed, self._interval = False, self._least_interval
        if not (self._is_interval_chosen or self._is_deaf):
            # Comparing stamps costs about as much again as the walk.
            self._interval = max(self._interval, 2 * walking / _SCAN_SHARE)
        return found | dict.fromkeys(known.keys() - map(self._key, self._stamps))

    def _as_globbed(self, touched: set[str]) -> Iterator[str]:
        """Events name real paths, while a pattern may start at a link."""
        bases = {
            os.path.join(b, ""): os.path.join(os.path.realpath(b), "") for b in self._wanted.bases
        }
        for path in touched if len(touched) <= _STORM else ():
            above, name = os.path.split(path)
            real = os.path.join(os.path.realpath(above), name)
            yield from (base + real[len(to) :] for base, to in bases.items() if real.startswith(to))

    def _at(self, path: str, *, is_base: bool = False) -> Iterator[str]:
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
            self._folders.add(path)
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
                    if (count := count + 1) > MOST_FILES:
                        raise BusError(f"over {MOST_FILES:,} files match; narrow `globs`")
                    yield entry.path

    def _forget(self, path: str) -> None:
        self._stamps.pop(path, None)
        self._text_room += self._text_sizes.pop(path, 0)

    def _key(self, path: str) -> str:
        return printable(path.removeprefix(self._folder + "/"))

    def _compare(self, paths: set[str], known: Known) -> Found:
        """Brings the stamps of these paths up to date, and reads those that have a new one."""
        found: Found = {}
        for path in sorted(paths):
            if self._stopped.is_set():
                break
            try:
                facts = os.stat(path)
            except OSError:
                facts = None
            if not facts or not stat.S_ISREG(facts.st_mode):
                self._forget(path)
                continue
            stamp = hash((facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns))
            if stamp != self._stamps.get(path):
                self._stamps[path], item = stamp, self._item(path)
                if item and item.digest != known.get(key := self._key(path)):
                    found[key] = item
        return found

    def _item(self, path: str) -> Item | None:
        try:
            with open(path, "rb") as file:
                digest = hashlib.sha256(start := file.read(_LARGEST_TEXT + 1))
                while len(start) > _LARGEST_TEXT and (more := file.read(1 << 20)):
                    digest.update(more)
        except FileNotFoundError:
            return None  # Its own event follows.
        except OSError:
            return Item("unreadable")
        self._text_room += self._text_sizes.pop(path, 0)
        is_short_text = len(start) <= min(_LARGEST_TEXT, self._text_room) and b"\0" not in start
        if not is_short_text or redaction.is_secret_file(path):
            return Item(digest.hexdigest()[:32])
        self._text_sizes[path] = len(start)
        self._text_room -= len(start)
        return Item(digest.hexdigest()[:32], self.redact(start.decode("utf-8-sig", "replace")))
