"""Files about children. They are outside the state folder, so that no sandbox can write them."""

import hashlib
import os
import shutil
from pathlib import Path

from filelock import FileLock

from bus import settings
from bus.agents import registry
from bus.store.database import Store


def _name(*parts: str) -> str:
    return hashlib.sha256(os.fsencode("\0".join(parts))).hexdigest()[:32]


def folder_of(database: str, agent_id: str) -> Path:
    """Returns a child's own folder. Its supervisor makes it, and removes it."""
    return children_of(database) / _name(agent_id)


def children_of(database: str) -> Path:
    return Path(settings.private_folder(), "children", _name(database))


def remove_leftovers(store: Store) -> None:
    """Removes the folders of children whose supervisors were killed."""
    folders = set(children_of(store.path).glob("*"))
    for folder in folders - {folder_of(store.path, a.agent_id) for a in registry.listed(store)}:
        shutil.rmtree(folder, ignore_errors=True)


def made(folder: Path) -> Path:
    os.makedirs(settings.private_folder(), 0o700, exist_ok=True)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def lock(*what: str) -> FileLock:
    """Returns the lock that all of this user's processes share for this purpose."""
    return FileLock(made(Path(settings.private_folder(), "locks")) / _name(*what))
