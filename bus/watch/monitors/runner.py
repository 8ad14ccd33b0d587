"""The one background process that runs watch monitors, for as long as an agent has any."""

import os
import resource
import select
import signal
import sys
import time
from contextlib import closing, nullcontext, suppress

from filelock import FileLock, Timeout

from bus.errors import StoreError
from bus.messages import recovery
from bus.store import error_log, migrations
from bus.store.database import Store, queries
from bus.store.signals import ANY_CHANGE
from bus.system import upgrades
from bus.watch import autostart, running_streams
from bus.watch.monitors import approval, file_events
from bus.watch.monitors.discovery import MonitorsFolder
from bus.watch.monitors.recipients import Recipients
from bus.watch.monitors.worker import Worker

SQL = queries(__file__)

_POLL_INTERVAL = 30.0  # Seconds. An agent can crash, and a file change, without a notification.
_PAUSE = 0.25  # Every commit wakes this process, so a busy bus must not keep it busy.
_LOCK_TIMEOUT = 10.0
_OPEN_FILES = 10_000  # Each monitor has a connection, and macOS allows 256 files unless asked.


class Runner:
    def __init__(self, store: Store) -> None:
        self._store, self._recipients = store, Recipients(store)
        self._folders: dict[str, MonitorsFolder] = {}
        self._workers: dict[str, Worker] = {}
        self._edits = file_events.Listener(store.path, lambda _: autostart.notify_runner(store))
        self._due = 0.0
        self._upgrade = upgrades.Upgrade(__name__, self._log)
        self.must_restart = False

    def run(self) -> None:
        store = self._store
        with store.write():
            store.run(SQL["prune"], cutoff=store.now - 12 * recovery.KEEP)
        try:
            while self._serve():
                # A session that started just now saw the listener, and so started no runner.
                self._recipients.refresh()
                if not self._recipients.roots:
                    return
        finally:
            for worker in self._workers.values():
                worker.stop()
            deadline = time.monotonic() + 3  # Time to end the commands that are running.
            for worker in self._workers.values():
                worker.join(max(0, deadline - time.monotonic()))

    def _serve(self) -> bool:
        """Returns True once nothing is left to watch, or False if this runner is replaced."""
        store, either, self._due = self._store, select.poll(), 0.0
        with (
            store.signals.listen(autostart.RUNNER_TOPIC, autostart.RUNNER) as own,
            store.signals.listen(ANY_CHANGE, autostart.RUNNER) as commits,
            closing(self._edits),
        ):
            for listener in (own, commits):
                either.register(listener, select.POLLIN)
            while not (store.generation or store.is_replaced()) and own.is_in_place():
                is_notified = own.wait(0)
                if is_notified and autostart.is_listening(store, autostart.SUCCESSOR):
                    break
                if self._upgrade.is_complete():
                    self.must_restart = True
                    break
                try:
                    if self._recipients.refresh() or is_notified or time.monotonic() >= self._due:
                        self._due = time.monotonic() + _POLL_INTERVAL
                        self._look()
                except Exception as error:
                    # A full disk passes, as does an upgrade, and idle agents start no runner.
                    if not (isinstance(error, StoreError) or upgrades.has_begun()):
                        raise
                    error_log.write_error(self._store.path, "monitor runner", error)
                    self._due = time.monotonic() + _POLL_INTERVAL / 10
                if not self._recipients.roots:
                    return True
                either.poll(self._upgrade.shorten(max(0, self._due - time.monotonic())) * 1000)
                if commits.wait(0):
                    time.sleep(_PAUSE)
        return False

    def _log(self, words: str) -> None:
        error_log.write(self._store.path, f"monitor runner: {words}")

    def _look(self) -> None:
        """Starts and stops workers to match the monitor files and the agents."""
        recipients = self._recipients
        self._folders = {r: self._folders.get(r) or MonitorsFolder(r) for r in recipients.roots}
        defined = {root: folder.monitors() for root, folder in self._folders.items()}
        self._edits.listen({f: False for each in self._folders.values() for f in each.folders()})
        ready = [
            m for each in defined.values() for m in each if m.front and approval.is_approved(m)
        ]
        wanted = {monitor.place: monitor for monitor in ready}
        for place, worker in list(self._workers.items()):
            if wanted.get(place) != worker.monitor:
                worker.stop()
            if not worker.is_alive():
                del self._workers[place]
        for place, monitor in wanted.items():
            last = self._workers.get(place)
            if last and not last.stopped.is_set():
                last.set_recipients(recipients.of(monitor, ready))
            else:
                worker = self._workers[place] = Worker(self._store.path, monitor, last)
                worker.set_recipients(recipients.of(monitor, ready))
                worker.start()
        for root, monitors in defined.items():
            recipients.report_stopped(root, monitors, ready)
        running_streams.report_lost(self._store)


def _allow_many_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))


def _acquire(store: Store, lock: FileLock, role: str) -> bool:
    """Takes the runner's lock, waiting for one that is ending. False if another one stays."""
    deadline, is_successor = time.monotonic() + _LOCK_TIMEOUT, role == autostart.SUCCESSOR
    with store.signals.listen(autostart.RUNNER_TOPIC, role) if is_successor else nullcontext():
        while time.monotonic() < deadline:
            if is_successor:
                autostart.notify_runner(store)
            elif autostart.is_listening(store, autostart.RUNNER):
                break
            with suppress(Timeout):
                return bool(lock.acquire(timeout=0.2, poll_interval=0.02))
    return False


def main(database: str, role: str) -> None:
    upgrades.handed_over()
    os.environ["BUS_DB"] = database
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    lock = FileLock(database + "-watch.lock", mode=0o600)
    try:
        _allow_many_files()
        if migrations.exists(database):
            with Store(database) as store:
                if _acquire(store, lock, role):
                    runner = Runner(store)
                    runner.run()
                    if runner.must_restart:  # Its baselines are stored, so no change is missed.
                        upgrades.restart()
    except Exception as error:
        error_log.write_error(database, "monitor runner", error)
    finally:
        os._exit(0)  # The lock goes with the process, and so with its last worker.
