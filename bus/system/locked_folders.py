"""Folders that last as long as the process that locks them, and a sweep for those that outlast it.

The lock is on the folder itself. A lock on its parent guards making and removing it.
"""

import fcntl
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


@contextmanager
def _locked(folder: Path, flags: int = 0) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def kept(folder: Path) -> Iterator[None]:
    """Makes the folder anew, and removes it afterwards unless another process has done the same."""
    with ExitStack() as stack:
        with _locked(folder.parent):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            descriptor = stack.enter_context(_locked(folder))
        try:
            yield
        finally:
            with suppress(OSError), _locked(folder.parent):
                if os.path.samestat(os.fstat(descriptor), folder.stat()):
                    shutil.rmtree(folder)


def sweep(folders: Iterable[Path]) -> bool:
    """Removes each of them that no process holds. Returns whether all have gone."""
    remain = False
    for folder in folders:
        with suppress(OSError), _locked(folder.parent), _locked(folder, fcntl.LOCK_NB):
            shutil.rmtree(folder)
        remain |= folder.exists()
    return not remain
