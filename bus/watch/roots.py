"""Which folders declare monitors. Hooks import this."""

import os

FOLDER = ".claude/monitors"


def may_be_monitor(name: str) -> bool:
    """Of an entry in a monitors folder."""
    return name[0] != "." and name.lower() not in ("monitor.md", "readme.md")


def _has_monitors(root: str) -> bool:
    try:
        return any(map(may_be_monitor, os.listdir(os.path.join(root, FOLDER))))
    except OSError:
        return False


def home() -> str:
    return os.path.realpath(os.path.expanduser("~"))


def of_user() -> str | None:
    """The home folder, if the user has declared monitors."""
    return home() if _has_monitors(os.path.expanduser("~")) else None


def of_project(folder: str) -> list[str]:
    """Each folder at or above this one that declares monitors, but the home. Nearest first."""
    found: list[str] = []
    while True:
        if _has_monitors(folder) and (root := os.path.realpath(folder)) not in (*found, home()):
            found.append(root)
        if folder == (folder := os.path.dirname(folder)):
            return found
