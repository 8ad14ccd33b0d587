"""Files about children. They are outside the state folder, so that no sandbox can write them."""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import time
from contextlib import AbstractContextManager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from bus import settings
from bus.system import files, git, locked_folders

if TYPE_CHECKING:  # Slow to import, and most commands do without.
    from filelock import FileLock

TIME_TO_START = 120
"""Seconds for which a thing that is made for a child may wait for its supervisor."""


def digest(*parts: object) -> str:
    """Returns a file name that stands for these values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


@cache
def of_project(folder: str) -> Path:
    """Returns the folder for the records of a repository, which all its checkouts share."""
    return Path(settings.private_path("projects", git.common_folder(folder) or folder))


def knows_project(folder: str) -> bool:
    """Whether a pool has landed work from there."""
    return (of_project(folder) / "branches").is_dir()


def load(path: Path) -> dict[str, Any]:
    """Returns a record's fields. A missing or damaged one has none."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return {}


def save(path: Path, fields: dict[str, Any]) -> None:
    made(path.parent)
    files.replace(str(path), json.dumps(fields).encode(), durable=True)


def folder_of(database: str, agent_id: str) -> Path:
    """Returns a child's own folder, which exists while its supervisor holds it."""
    return Path(settings.private_folder(), "children", digest(database, agent_id))


def hold(folder: Path) -> AbstractContextManager[None]:
    """Gives a child an empty folder, whatever an earlier child of that name has left."""
    made(folder.parent)
    return locked_folders.kept(folder)


def new_fifo() -> Path:
    fifo = made(Path(settings.private_folder())) / f"assignment-{os.urandom(8).hex()}"
    os.mkfifo(fifo, 0o600)
    return fifo


def remove_leftovers() -> None:
    """Removes what supervisors, and the commands that start them, left when they were killed."""
    folder = Path(settings.private_folder())
    locked_folders.sweep(folder.glob("children/*"))
    for fifo in folder.glob("assignment-*"):
        with suppress(OSError):
            if time.time() - fifo.stat().st_mtime > TIME_TO_START:
                fifo.unlink()


def made(folder: Path) -> Path:
    os.makedirs(settings.private_folder(), 0o700, exist_ok=True)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def lock(*what: str) -> FileLock:
    """Returns the lock that all of this user's processes share for this purpose."""
    from filelock import FileLock

    return FileLock(made(Path(settings.private_folder(), "locks")) / digest(*what))


def try_lock(path: Path) -> BinaryIO | None:
    """Locks the file until it is closed, or returns None if another has it locked.

    Unlike filelock's, this lock can be handed to a program, and then lasts until that has ended.
    """
    file = path.open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file
