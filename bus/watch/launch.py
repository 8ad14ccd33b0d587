"""Whether the monitors' runner is needed, and how it starts. Hooks ask at every turn's end."""

from __future__ import annotations

import os

from bus.mail import processes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.store.database import Store

FOLDER = ".claude/monitors"
RUNNER_TOPIC = "monitors"
STREAM_TOPIC = "streams"
RUNNER, SUCCESSOR = "runner", "successor"
"""The roles on the runner's topic. A runner makes way for a successor."""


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


def user_root() -> str | None:
    """The home folder, if the user has declared monitors."""
    return home() if _has_monitors(os.path.expanduser("~")) else None


def project_root(folder: str) -> str | None:
    """The nearest folder at or above this one that declares monitors, other than the home."""
    while not _has_monitors(folder):
        if folder == (folder := os.path.dirname(folder)):
            return None
    root = os.path.realpath(folder)
    return None if root == home() else root


def lost_streams(store: Store) -> list[int]:
    """Those whose watcher has gone without a word."""
    ids = store.column("watch.stream_ids")
    heard = {name.partition(".")[0] for name in ids and store.signals.listeners(STREAM_TOPIC)}
    return [stream_id for stream_id in ids if str(stream_id) not in heard]


def ensure_runner(store: Store, cwd: str | None) -> None:
    is_needed = user_root() or (cwd and project_root(cwd)) or lost_streams(store)
    if is_needed and not store.signals.listeners(RUNNER_TOPIC):
        start_runner(store)


def start_runner(store: Store, role: str = RUNNER) -> None:
    processes.detach(processes.calling("bus.watch.monitors.runner:main", store.path, role), cwd="/")


def ring_runner(store: Store) -> None:
    store.signals.listeners(RUNNER_TOPIC, ring=True)


def is_listening(store: Store, role: str) -> bool:
    return any(name.startswith(role + ".") for name in store.signals.listeners(RUNNER_TOPIC))
