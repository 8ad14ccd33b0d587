"""Whether the monitors' runner is needed, and how it starts. Hooks ask at every turn's end."""

from __future__ import annotations

from bus.store.database import queries
from bus.system import processes
from bus.watch import roots

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.store.database import Store

RUNNER_TOPIC = "monitors"
RUNNER, SUCCESSOR = "runner", "successor"
"""The roles on the runner's topic. A runner makes way for a successor."""


def ensure_runner(store: Store, cwd: str | None) -> None:
    is_needed = roots.of_user() or (cwd and roots.of_project(cwd)) or lost_streams(store)
    if is_needed and not store.signals.listeners(RUNNER_TOPIC):
        start_runner(store)


def start_runner(store: Store, role: str = RUNNER) -> None:
    processes.detach(processes.calling("bus.watch.monitors.runner:main", store.path, role), cwd="/")


def ring_runner(store: Store) -> None:
    store.signals.listeners(RUNNER_TOPIC, notify=True)


def is_listening(store: Store, role: str) -> bool:
    return any(name.startswith(role + ".") for name in store.signals.listeners(RUNNER_TOPIC))


SQL = queries(__file__)

STREAM_TOPIC = "streams"
"""Each watcher listens here, with its stream's id as its role."""


def lost_streams(store: Store) -> list[int]:
    """Those whose watcher has gone without a word."""
    ids = store.column(SQL["stream_ids"])
    heard = {name.partition(".")[0] for name in ids and store.signals.listeners(STREAM_TOPIC)}
    return [stream_id for stream_id in ids if str(stream_id) not in heard]
