"""The current folder, which may have been deleted, as a removed worktree is."""

import os

from bus.errors import NotFoundError


def current() -> str | None:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return None


def absolute(path: str = ".") -> str:
    """Returns the path made absolute. Refuses a relative one if the current folder is gone."""
    try:
        return os.path.abspath(path)
    except FileNotFoundError:
        raise gone() from None


def gone() -> NotFoundError:
    return NotFoundError("the current folder no longer exists; `cd` to one that does")
