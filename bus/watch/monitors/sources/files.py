"""`file-fingerprint`: the content of files. Events say where to look; only content decides."""

import hashlib
import os
import threading
import time
from collections.abc import Callable, Mapping

from bus.watch import redaction, subprocesses
from bus.watch.monitors import file_events, schema
from bus.watch.monitors.definition import database_files, is_plain_file, printable
from bus.watch.monitors.sources.base import Found, Item, Known, Source
from bus.watch.monitors.sources.tree import Tree

_LARGEST_TEXT = 256 * 1024
_TEXT_ROOM = 4 << 20  # Bytes of text that one monitor keeps for diffs.
_SCAN_SHARE = 1 / 10_000  # Of one core, for the scans that catch what events miss.


class Files(Source):
    def __init__(
        self,
        watch: schema.FileFingerprint,
        root: str,
        links: Mapping[str, str],
        database: str,
        stopped: threading.Event,
    ) -> None:
        super().__init__(watch.interval)
        self._folder, self._database, self._stopped = watch.folder(root), database, stopped
        self._tree = Tree(watch, self._folder, database, stopped)
        self._links = links
        self._is_interval_chosen = "interval" in watch.model_fields_set
        self._least_interval = self._interval
        self._stamps: dict[str, int] = {}
        self._text_sizes: dict[str, int] = {}
        self._text_room = _TEXT_ROOM
        self._listener: file_events.Listener | None = None
        self._lock = threading.Lock()  # Over the next two, which the listener fills.
        self._touched: set[str] = set()
        self._has_missed = False
        self._needs_scan = True

    def follow(self, wake: Callable[[], None]) -> None:
        def on_change(paths: file_events.Touched) -> None:
            with self._lock:
                self._has_missed |= paths is None
                self._touched |= {p for p in paths or () if not p.startswith(self._database)}
            wake()

        self._listener = file_events.Listener(self._database, on_change)

    def close(self) -> None:
        if self._listener:
            self._listener.close()

    def wait(self) -> float:
        return 0 if self._touched or self._has_missed else super().wait()

    def look(self, known: Known) -> Found:
        with self._lock:
            self._needs_scan |= self._has_missed or super().wait() <= 0
            touched, self._touched, self._has_missed = self._touched, set(), False
        paths = set(self._tree.as_globbed(touched))
        for path in paths & self._stamps.keys():
            self._stamps[path] = 0  # A write within one tick of the clock leaves the same stamp.
        return self._scan(known) if self._needs_scan else self._look_at(paths, known)

    def _look_at(self, paths: set[str], known: Known) -> Found:
        present = {each for path in paths for each in self._tree.at(path)}
        found = self._compare(present, known)
        if emptied := tuple(path + "/" for path in paths & self._tree.folders):
            paths |= {path for path in self._stamps if path.startswith(emptied)}
        for path in (paths - present) & self._stamps.keys():
            self._forget(path)
        keys = (self._key(path) for path in paths if path not in self._stamps)
        return found | dict.fromkeys(key for key in keys if key in known)

    def _scan(self, known: Known) -> Found:
        if self._listener:  # Again each time, since a folder above may have moved without an event.
            self._listener.listen(self._tree.bases)
        began, self._looked_at = time.thread_time(), time.time()
        present = self._tree.everything()
        walking = time.thread_time() - began
        for path in self._stamps.keys() - present:
            self._forget(path)
        found = self._compare(present, known)
        self._needs_scan, self._interval = False, self._least_interval
        if self._listener and not (self._listener.is_refused or self._is_interval_chosen):
            # Comparing stamps costs about as much again as the walk.
            self._interval = max(self._interval, 2 * walking / _SCAN_SHARE)
        return found | dict.fromkeys(known.keys() - map(self._key, self._stamps))

    def _forget(self, path: str) -> None:
        self._stamps.pop(path, None)
        self._text_room += self._text_sizes.pop(path, 0)

    def _key(self, path: str) -> str:
        return printable(path.removeprefix(self._folder + "/"))

    def _compare(self, paths: set[str], known: Known) -> Found:
        """Brings the stamps of these paths up to date, and reads those that have a new one."""
        found: Found = {}
        barred, places = database_files(self._database), self._tree.real_places(self._links)
        for path in sorted(paths):
            if self._stopped.is_set():
                break
            try:
                facts = os.stat(path)
            except OSError:
                facts = None
            if not facts or not is_plain_file(facts, barred):
                self._forget(path)
                continue
            stamp = hash((facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns))
            if stamp != self._stamps.get(path):
                self._stamps[path], item = stamp, self._item(path, places)
                if item and item.digest != known.get(key := self._key(path)):
                    found[key] = item
        return found

    def _item(self, path: str, places: Mapping[str, str]) -> Item | None:
        real = os.path.realpath(path)
        try:
            with open(real, "rb") as file:
                digest = hashlib.sha256(start := file.read(_LARGEST_TEXT + 1))
                while len(start) > _LARGEST_TEXT and (more := file.read(1 << 20)):
                    digest.update(more)
        except FileNotFoundError:
            return None  # Its own event follows.
        except OSError:
            return Item("unreadable")
        self._text_room += self._text_sizes.pop(path, 0)
        if (
            len(start) > min(_LARGEST_TEXT, self._text_room)
            or "\0" in (content := start.decode(subprocesses.encoding_of(start), "replace"))
            or any(map(redaction.is_secret_file, (path, real)))
            or (real != path and not self._tree.holds(real, places))
        ):
            return Item(digest.hexdigest()[:32])
        self._text_sizes[path] = len(start)
        self._text_room -= len(start)
        return Item(digest.hexdigest()[:32], self.redact(content))
