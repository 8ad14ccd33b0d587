"""Reports which paths have changed, from the operating system's file events.

One thread and two of the system's watches serve the whole process. With one for each monitor,
a hundred monitors would use up the user's inotify instances, and each would wake to poll.
"""

import os
import threading
from collections.abc import Callable, Generator
from functools import cache
from typing import Any, NamedTuple

import watchfiles

from bus.store import error_log

_PERIOD = 0.6  # Seconds. watchfiles has to be asked for events; it cannot block until one comes.
_MOST_EVENTS = 2000  # After this many events at once, the system may have dropped others.

Touched = set[str] | None
"""Real paths; or None if any may have changed, as when listening has only just begun."""


class _Folder(NamedTuple):
    path: str
    is_deep: bool
    inode: int


class Listener:
    def __init__(self, database: str, on_change: Callable[[Touched], None]) -> None:
        self.database, self.on_change = database, on_change
        self.bases: dict[str, bool] = {}
        self.folders: set[_Folder] = set()
        self.is_refused = False
        """The system refused to watch some folder, so events may never come."""

    def listen(self, bases: dict[str, bool]) -> None:
        """Listens in these folders, and below those that map to True. They need not exist yet."""
        self.bases = bases
        _HUB.add(self)

    def close(self) -> None:
        _HUB.remove(self)


def _folders(bases: dict[str, bool]) -> set[_Folder]:
    """Returns the folders to watch. For a base that is missing, that is the nearest above it."""
    found = set()
    for base, is_deep in bases.items():
        path = os.path.realpath(base)
        while not os.path.isdir(path):
            path, is_deep = os.path.dirname(path), False
        try:
            found.add(_Folder(path, is_deep, os.stat(path).st_ino))
        except OSError:
            continue
    return found


class _Watch:
    """One of the system's watches. All of its folders are deep, or none is."""

    def __init__(self, is_deep: bool) -> None:
        self.is_deep = is_deep
        self.folders: set[_Folder] = set()
        self.refusal: str | None = None
        self._events: Generator[set[tuple[Any, str]], None, None] | None = None

    def poll(self) -> Touched:
        try:
            changes = next(self._events) if self._events else ()
        except (OSError, RuntimeError, ValueError):  # One odd event, as of a name not in UTF-8.
            self.restart(set())
            return None
        if not changes or len(changes) > _MOST_EVENTS:
            return None if changes else set()
        real = cache(os.path.realpath)  # It follows links, and may name a file by any of them.
        touched = {os.path.join(real(os.path.dirname(p)), os.path.basename(p)) for _, p in changes}
        # A folder that is deleted and made again can get the same inode, but not the same watch.
        if any(folder.path in touched for folder in self.folders):
            self.restart(set())
        return touched

    def restart(self, folders: set[_Folder]) -> None:
        if self._events:
            self._events.close()
        self.folders, self.refusal, self._events = folders, None, None
        paths = {folder.path for folder in folders}
        # Told to ignore a denied permission, it ignores every error, the limit on watches too.
        # So that comes last, and after a second try, in case a subfolder was just being deleted.
        for is_best_effort in (False, False, True) if folders else ():
            events = watchfiles.watch(
                *paths,
                watch_filter=None,
                debounce=100,
                step=1,
                rust_timeout=1,
                yield_on_timeout=True,
                force_polling=False,  # Under WSL it would scan the whole tree three times a second.
                recursive=self.is_deep,
                ignore_permission_denied=is_best_effort,
            )
            try:
                next(events)
            except (OSError, RuntimeError, ValueError) as error:
                if not all(map(os.path.isdir, paths)):  # The next round chooses other folders.
                    self.folders, self.refusal = set(), None
                    return
                self.refusal = str(error)
            else:
                self._events, self.refusal = events, self.refusal if is_best_effort else None
                return


class _Hub(threading.Thread):
    def __init__(self) -> None:
        super().__init__(daemon=True)
        self._listeners: set[Listener] = set()
        self._watches = _Watch(is_deep=True), _Watch(is_deep=False)
        self._is_asked, self._starting = threading.Event(), threading.Lock()

    def add(self, listener: Listener) -> None:
        with self._starting:
            if not self.ident:
                self.start()
        if listener not in self._listeners or _folders(listener.bases) != listener.folders:
            self._listeners.add(listener)
            self._is_asked.set()

    def remove(self, listener: Listener) -> None:
        self._listeners.discard(listener)
        self._is_asked.set()

    def run(self) -> None:
        has_restarted = False
        while True:
            if is_asked := self._is_asked.wait(_PERIOD if self._listeners else None):
                self._is_asked.clear()
            events = [watch.poll() for watch in self._watches]
            # During a restart, more of the folders may have been made, as by `mkdir -p`.
            if is_asked or has_restarted or events != [set(), set()]:
                has_restarted = self._dispatch(events)

    def _dispatch(self, events: list[Touched]) -> bool:
        """Passes events to listeners and updates the watches. Returns True if one restarted."""
        plans = {listener: _folders(listener.bases) for listener in self._listeners.copy()}
        has_restarted, news = False, {}
        for watch, touched in zip(self._watches, events, strict=True):
            wanted = {f for plan in plans.values() for f in plan if f.is_deep == watch.is_deep}
            if wanted != watch.folders:
                watch.restart(wanted)
                has_restarted, touched = True, None
            news[watch.is_deep] = touched
        for listener, folders in plans.items():
            self._note_refusal(listener, folders)
            own = [news[depth] for depth in {folder.is_deep for folder in folders}]
            if folders != listener.folders or None in own:
                listener.folders = folders
                listener.on_change(None)
                continue
            inside = tuple(os.path.join(folder.path, "") for folder in folders)
            if paths := {p for each in own for p in each or () if p.startswith(inside)}:
                listener.on_change(paths)
        return has_restarted

    def _note_refusal(self, listener: Listener, folders: set[_Folder]) -> None:
        refusal = next((w.refusal for w in self._watches if w.refusal and w.folders & folders), "")
        if refusal and not listener.is_refused:
            words = f"no file events in {min(folders).path} ({refusal}), so it is polled"
            error_log.write(listener.database, words)
        listener.is_refused = bool(refusal)


_HUB = _Hub()
