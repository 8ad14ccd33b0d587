"""Whether the monitors' runner is needed, and how it starts. Hooks ask at every turn's end."""

from __future__ import annotations

from bus.system import processes
from bus.watch import liveness, roots

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.store.database import Store

RUNNER_TOPIC = "monitors"
RUNNER, SUCCESSOR = "runner", "successor"
"""The roles on the runner's topic. A runner makes way for a successor."""


def ensure_runner(store: Store, cwd: str | None) -> None:
    is_needed = roots.of_user() or (cwd and roots.of_project(cwd)) or liveness.lost_streams(store)
    if is_needed and not store.signals.listeners(RUNNER_TOPIC):
        start_runner(store)


def start_runner(store: Store, role: str = RUNNER) -> None:
    processes.detach(processes.calling("bus.watch.monitors.runner:main", store.path, role), cwd="/")


def ring_runner(store: Store) -> None:
    store.signals.listeners(RUNNER_TOPIC, ring=True)


def is_listening(store: Store, role: str) -> bool:
    return any(name.startswith(role + ".") for name in store.signals.listeners(RUNNER_TOPIC))
