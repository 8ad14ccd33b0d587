"""Notes of worktrees that are being made or removed, so that a kill leaves no part of one."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bus.workers import private


def _folder(root: str) -> Path:
    return private.of_project(root) / "unclaimed"


@contextmanager
def noted(root: str, folder: str, branch: str) -> Iterator[int]:
    """Keeps a note while the block runs. Yields its lock, for the git that makes the worktree."""
    draft = private.made(_folder(root)) / os.urandom(8).hex()
    with draft.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        json.dump([folder, branch], file)
        file.flush()
        note = draft.rename(draft.with_suffix(".json"))
        try:
            yield file.fileno()
        finally:
            note.unlink(missing_ok=True)


def abandoned(root: str) -> Iterator[tuple[str, str]]:
    """Yields the folder and branch of each worktree whose note's writer has died, for removal."""
    for note in _folder(root).glob("*.json"):
        with suppress(BlockingIOError, FileNotFoundError), note.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if note.exists():  # Else its writer has just finished with it.
                folder, branch = json.load(file)
                yield folder, branch
                note.unlink()
