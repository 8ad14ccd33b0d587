"""The thread that runs one declared monitor: it looks, records, and mails when that is due."""

import threading
from contextlib import closing

from bus.errors import BusError, for_the_log
from bus.store import error_log
from bus.store.database import Store
from bus.system import clock
from bus.watch import redaction
from bus.watch.monitors import sources
from bus.watch.monitors.baseline import Ledger
from bus.watch.monitors.definition import Declared, printable
from bus.watch.monitors.mailer import Mailer
from bus.watch.monitors.sources.base import Source, StoppedError

_LONGEST_WAIT = 10.0  # Seconds. Timers stand still while the machine sleeps, but the date does not.
_RETRY = 2.0
_PROOF_OF_USE = 86_400_000  # A monitor that has not been looked at for long is pruned.


class Worker(threading.Thread):
    def __init__(self, database: str, monitor: Declared, predecessor: "Worker | None") -> None:
        super().__init__(daemon=True)
        assert monitor.front
        self.monitor, self._scope = monitor, monitor.front.watch.scope
        self._database, self._predecessor = database, predecessor
        self._audience: list[str] = []
        self._woken, self.stopped = threading.Event(), threading.Event()

    def address(self, audience: list[str]) -> None:
        if audience != self._audience:
            self._audience = audience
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
                source = sources.make(self.monitor, self._database, self.stopped)
                redact = source.redact
                with closing(source), Store(self._database) as store:
                    self._work(source, Ledger(store, self.monitor.place))
            except StoppedError:
                return
            except Exception as error:
                words = redact(for_the_log(error))
                error_log.write(self._database, f"monitor {self.monitor.id}: {words}")
                self.stopped.wait(_RETRY if isinstance(error, BusError) else 60)

    def _work(self, source: Source, ledger: Ledger) -> None:
        mailer = Mailer(self.monitor, ledger, lambda: self._audience)
        if ledger.state.scope not in (None, self._scope):
            mailer.catch_up()
            if ledger.state.first_at:  # Held under the old definition, which alone could detail it.
                mailer.send_changes(None)
            ledger.start_afresh()
        source.follow(self._woken.set)
        caught_up: list[str] = []
        while not self.stopped.is_set():
            self._woken.clear()
            if source.wait() <= 0:
                # One of its scripts may have changed since it was approved.
                if not self.monitor.is_current:
                    self.stopped.wait(_RETRY)
                    continue
                self._look(source, ledger, mailer)
            if caught_up != (audience := self._audience):
                mailer.catch_up()
                caught_up = audience
            wait, now = min(source.wait(), _LONGEST_WAIT), clock.now()
            if (due := mailer.due_at(now)) is not None and due > now:
                wait = min(wait, (due - now) / 1000)
            elif due is not None and not self.stopped.is_set():
                mailer.send_changes(source.describe)
            if not self.stopped.is_set():
                self._woken.wait(wait)

    def _look(self, source: Source, ledger: Ledger, mailer: Mailer) -> None:
        failure = None
        try:
            found = source.look(ledger.known)
        except BusError as error:
            found, failure = {}, printable(source.redact(str(error)))
        if self.stopped.is_set():
            return
        if failure != ledger.state.failure:
            mailer.note_health(failure)
        is_overdue = clock.now() - ledger.state.looked_at > _PROOF_OF_USE
        if not failure and (found or is_overdue or ledger.state.scope is None):
            ledger.record(found, self._scope)
