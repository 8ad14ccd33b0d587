"""Starts the runner of watch monitors when it is needed. Hooks and wake monitors call this."""

from __future__ import annotations

from bus.store.database import queries
from bus.system import processes
from bus.watch import roots

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.store.database import Store

SQL = queries(__file__)

STREAM_TOPIC = "streams"
"""Each watcher listens here, with its stream's id as its role."""
RUNNER_TOPIC = "monitors"
RUNNER, SUCCESSOR = "runner", "successor"
"""The roles on the runner's topic. A runner exits when a successor listens."""


def ensure_runner(store: Store, cwd: str | None) -> None:
    is_needed = roots.of_user() or (cwd and roots.of_project(cwd)) or lost_streams(store)
    if is_needed and not store.signals.listeners(RUNNER_TOPIC):
        start_runner(store)


def start_runner(store: Store, role: str = RUNNER) -> None:
    processes.detach(processes.calling("bus.watch.monitors.runner:main", store.path, role), cwd="/")


def notify_runner(store: Store) -> None:
    store.signals.listeners(RUNNER_TOPIC, notify=True)


def is_listening(store: Store, role: str) -> bool:
    return role in store.signals.roles(RUNNER_TOPIC)


def lost_streams(store: Store) -> list[int]:
    """Returns the ids of streams whose watcher died without ending them."""
    ids = store.column(SQL["stream_ids"])
    heard = store.signals.roles(STREAM_TOPIC) if ids else set()
    return [stream_id for stream_id in ids if str(stream_id) not in heard]
