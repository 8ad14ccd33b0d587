"""The thread that runs one watch monitor: it looks, records, and mails when that is due."""

import threading
from contextlib import closing

from bus.errors import BusError
from bus.store import error_log
from bus.store.database import Store
from bus.system import clock
from bus.watch import redaction
from bus.watch.monitors.baseline import Baseline
from bus.watch.monitors.definition import Definition, printable
from bus.watch.monitors.mailer import Mailer
from bus.watch.monitors.sources import factory
from bus.watch.monitors.sources.base import Source, StoppedError

_LONGEST_WAIT = 10.0  # Seconds. Timers stand still while the machine sleeps, but the date does not.
_RETRY = 2.0
_TOUCH_INTERVAL = 86_400_000  # A monitor that has not been looked at for long is pruned.


class Worker(threading.Thread):
    def __init__(self, database: str, monitor: Definition, predecessor: "Worker | None") -> None:
        super().__init__(daemon=True)
        assert monitor.front
        self.monitor, self._scope = monitor, monitor.front.watch.scope
        self._database, self._predecessor = database, predecessor
        self._recipient_ids: list[str] = []
        self._woken, self.stopped = threading.Event(), threading.Event()

    def set_recipients(self, recipient_ids: list[str]) -> None:
        if recipient_ids != self._recipient_ids:
            self._recipient_ids = recipient_ids
            self._woken.set()

    def stop(self) -> None:
        self.stopped.set()
        self._woken.set()

    def run(self) -> None:
        if self._predecessor:
            self._predecessor.join()
            self._predecessor = None
        while not self.stopped.is_set():
            redact = redaction.Redactor()
            try:
                source = factory.make(self.monitor, self._database, self.stopped)
                redact = source.redact
                with closing(source), Store(self._database) as store:
                    self._work(source, Baseline(store, self.monitor.place))
            except StoppedError:
                return
            except Exception as error:
                error_log.write_error(self._database, f"monitor {self.monitor.id}", error, redact)
                self.stopped.wait(_RETRY if isinstance(error, BusError) else 60)

    def _work(self, source: Source, baseline: Baseline) -> None:
        mailer = Mailer(self.monitor, baseline, lambda: self._recipient_ids)
        if baseline.state.scope not in (None, self._scope):
            mailer.catch_up()
            if baseline.state.first_at:  # Changes seen under the old definition get no diff.
                mailer.send_changes(None)
            baseline.start_afresh()
        source.follow(self._woken.set)
        caught_up: list[str] = []
        while not self.stopped.is_set():
            self._woken.clear()
            if source.wait() <= 0:
                # One of its scripts may have changed since it was approved.
                if not self.monitor.is_current:
                    self.stopped.wait(_RETRY)
                    continue
                self._look(source, baseline, mailer)
            if caught_up != (recipient_ids := self._recipient_ids):
                mailer.catch_up()
                caught_up = recipient_ids
            wait, now = min(source.wait(), _LONGEST_WAIT), clock.now()
            if (due := mailer.due_at(now)) is not None and due > now:
                wait = min(wait, (due - now) / 1000)
            elif due is not None and not self.stopped.is_set():
                mailer.send_changes(source.describe)
            if not self.stopped.is_set():
                self._woken.wait(wait)

    def _look(self, source: Source, baseline: Baseline, mailer: Mailer) -> None:
        failure = None
        try:
            found = source.look(baseline.known)
        except BusError as error:
            found, failure = {}, printable(source.redact(str(error)))
        if self.stopped.is_set():
            return
        if failure != baseline.state.failure:
            mailer.note_health(failure)
        is_overdue = clock.now() - baseline.state.looked_at > _TOUCH_INTERVAL
        if not failure and (found or is_overdue or baseline.state.scope is None):
            baseline.record(found, self._scope)
