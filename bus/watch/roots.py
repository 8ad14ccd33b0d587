"""Finds the folders that have watch monitors. Hooks import this."""

import os

FOLDER = ".claude/monitors"


def may_be_monitor(name: str) -> bool:
    """Whether an entry of this name in a monitors folder can be a watch monitor."""
    return name[0] != "." and name.lower() not in ("monitor.md", "readme.md")


def _has_monitors(root: str) -> bool:
    try:
        return any(map(may_be_monitor, os.listdir(os.path.join(root, FOLDER))))
    except OSError:
        return False


def home() -> str:
    return os.path.realpath(os.path.expanduser("~"))


def of_user() -> str | None:
    """Returns the home folder, if it has watch monitors."""
    return home() if _has_monitors(os.path.expanduser("~")) else None


def of_project(folder: str) -> list[str]:
    """Returns the folders from this one up that have watch monitors, except the home folder."""
    found: list[str] = []
    while True:
        if _has_monitors(folder) and (root := os.path.realpath(folder)) not in (*found, home()):
            found.append(root)
        if folder == (folder := os.path.dirname(folder)):
            return found


def checkout(path: str) -> str | None:
    """Returns the outermost git checkout that holds this path, where a pull can change any file.

    The home folder does not count, even if it is one.
    """
    found, own = None, (home(), os.path.expanduser("~"))
    while path not in own and path != (above := os.path.dirname(path)):
        found = path if os.path.lexists(os.path.join(path, ".git")) else found
        path = above
    return found
