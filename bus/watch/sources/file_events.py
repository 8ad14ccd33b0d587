"""Hears from the system which paths have been touched."""

import os
import threading
from collections.abc import Callable

import watchfiles

_STEP = 250  # Milliseconds. watchfiles wakes this often to look for events, even when idle.


class Listener(threading.Thread):
    """Listening by the time that it has been made, unless it has a `failure`.

    If it stops later, it reports its folders themselves as touched.
    """

    def __init__(
        self, folders: list[str], is_deep: bool, heard: Callable[[set[str]], None]
    ) -> None:
        super().__init__(daemon=True)
        self._folders, self._is_deep, self._heard = folders, is_deep, heard
        self._listening, self._is_closed = threading.Event(), False
        self.failure: str | None = None
        self.start()
        self._listening.wait()

    def is_set(self) -> bool:
        """watchfiles asks whether to stop at each step, and first does so once it is listening."""
        if not self._listening.is_set():
            self._listening.set()
        return self._is_closed

    def run(self) -> None:
        try:
            for changes in watchfiles.watch(
                *self._folders,
                watch_filter=None,
                debounce=_STEP,
                step=_STEP,
                stop_event=self,
                rust_timeout=0,
                recursive=self._is_deep,
                ignore_permission_denied=True,
            ):
                self._heard({path for _, path in changes})
        except (OSError, RuntimeError, ValueError) as error:
            if self._listening.is_set():  # One odd event, such as a name that is not UTF-8.
                self._heard(set(self._folders))
            else:
                self.failure = str(error)
        finally:
            self._listening.set()

    def close(self) -> None:
        self._is_closed = True


def plan(bases: dict[str, bool]) -> set[tuple[str, bool, int]]:
    """Each real folder to listen in, whether below it too, and its inode.

    For a folder that does not exist yet, that is the nearest one above it.
    """
    planned = set()
    for base, is_deep in bases.items():
        folder = os.path.realpath(base)
        while not os.path.isdir(folder):
            folder, is_deep = os.path.dirname(folder), False
        try:
            planned.add((folder, is_deep, os.stat(folder).st_ino))
        except OSError:
            continue
    return planned
