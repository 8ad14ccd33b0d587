"""The thread that runs one declared monitor: it looks, records, and mails when that is due."""

import threading

from bus import text
from bus.errors import BusError
from bus.mail import agents, settle
from bus.mail.model import Agent
from bus.store import clock, errorlog
from bus.store.database import Store
from bus.watch import letters, reports, schema, sources
from bus.watch.catalog import Declared, printable
from bus.watch.ledger import Ledger

_LONGEST_WAIT = 10.0  # Seconds. Timers stand still while the machine sleeps, but the date does not.
_RETRY = 2.0
_PROOF_OF_USE = 86_400_000  # A monitor that has not been looked at for long is pruned.

_HEALTH = {
    "failing": "cannot look, and keeps its baseline until it can:",
    "recovered": "works again. It had failed with:",
}

Letter = tuple[str, str, str]
"""A subject, a body and an urgency."""


class Worker(threading.Thread):
    def __init__(self, database: str, monitor: Declared, predecessor: "Worker | None") -> None:
        super().__init__(daemon=True)
        assert monitor.front
        self.monitor, self._front = monitor, monitor.front
        self._database, self._predecessor = database, predecessor
        self._sender = letters.sender_id("monitor", monitor.id)
        self._title = self._front.name or getattr(self._front.watch, "label", None) or monitor.id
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
            self._source = sources.make(self.monitor, self._database, self.stopped)
            try:
                with Store(self._database) as store:
                    self._ledger = Ledger(store, self.monitor.place)
                    self._work()
            except Exception as error:
                words = str(error) if isinstance(error, BusError) else repr(error)
                words = self._source.redact(words)
                errorlog.write(self._database, f"monitor {self.monitor.id}: {words}")
                self.stopped.wait(_RETRY if isinstance(error, BusError) else 60)
            finally:
                self._source.close()

    def _work(self) -> None:
        ledger, source = self._ledger, self._source
        if ledger.state.scope not in (None, self._front.watch.scope):
            self._brief()
            if ledger.state.first_at:  # Held under the old definition, which alone could detail it.
                self._mail(None)
            ledger.start_afresh()
        source.follow(self._woken.set)
        briefed: list[str] = []
        while not self.stopped.is_set():
            self._woken.clear()
            if source.wait() <= 0:
                # A script beside the file may have changed since it was approved.
                if not self.monitor.is_current:
                    self.stopped.wait(_RETRY)
                    continue
                self._look()
            if briefed != (audience := self._audience):
                self._brief()
                briefed = audience
            wait = min(source.wait(), _LONGEST_WAIT)
            is_deletion = self._can_escalate() and ledger.holds_a_deletion()
            now = clock.now()
            due = reports.due_at(self._front, self._front.urgency[is_deletion], ledger.state, now)
            if due is not None and due > now:
                wait = min(wait, (due - now) / 1000)
            elif due is not None and not self.stopped.is_set():
                self._mail(source.describe)
            self._woken.wait(wait)

    def _can_escalate(self) -> bool:
        usual, highest = self._front.urgency
        return usual != highest and isinstance(self._front.watch, schema.FileFingerprint)

    def _look(self) -> None:
        ledger, scope, failure = self._ledger, self._front.watch.scope, None
        try:
            found = self._source.look(ledger.known)
        except BusError as error:
            found, failure = {}, printable(self._source.redact(str(error)))
        if self.stopped.is_set():
            return
        if failure != ledger.state.failure:
            self._note_health(failure)
        is_overdue = clock.now() - ledger.state.looked_at > _PROOF_OF_USE
        if not failure and (found or is_overdue or ledger.state.scope is None):
            ledger.record(found, scope)

    def _recipients(self) -> list[Agent]:
        """Call inside a write."""
        store = self._ledger.store
        found = (agents.find(store, agent_id) for agent_id in self._audience)
        return list({a.agent_id: a for a in found if a and settle.is_alive(store, a)}.values())

    def _brief(self) -> None:
        """Gives the agents who are here now what earlier ones took with them."""
        ledger = self._ledger
        with ledger.store.write():
            recipients = self._recipients()
            if recipients:
                ledger.hold_again_if_abandoned()
            for recipient in recipients if ledger.state.failure else ():
                self._tell_health(recipient, "failing", "quiet")

    def _note_health(self, failure: str | None) -> None:
        """A failure is reported once, however its cause changes, and so is recovery."""
        ledger, urgency = self._ledger, self._front.urgency[0]
        with ledger.store.write() as store:
            if failure:
                ledger.save(failure=failure, failed_at=ledger.state.failed_at or store.now)
            for recipient in self._recipients():
                if failure:
                    self._tell_health(recipient, "failing", urgency)
                elif letters.already_sent(store, self._sender, recipient, self._once("failing")):
                    self._tell_health(recipient, "recovered", urgency)
            if not failure:
                ledger.save(failure=None, failed_at=None)

    def _once(self, news: str) -> str:
        state = self._ledger.state
        return f"{state.id} {news} {state.failed_at}"

    def _tell_health(self, recipient: Agent, news: str, urgency: str) -> None:
        store, state = self._ledger.store, self._ledger.state
        cause = letters.observed([state.failure or ""])
        body = f"Monitor {self.monitor.id} {_HEALTH[news]}\n{cause}"
        letter = f"{self._title}: {news}", body, urgency
        latest = f"{state.id} {news}"  # One that flaps leaves two messages unread.
        letters.send(store, self._sender, recipient, *letter, latest=latest, once=self._once(news))

    def _mail(self, describe: reports.Describe | None) -> None:
        """Each recipient is left with one unread message, which has all that it has not seen."""
        self._brief()  # An agent may have come or gone since the runner last looked.
        written: dict[int, Letter | None] = {}
        # Diffs take time, so they are written outside the lock, and the readers looked at again.
        while unwritten := self._post(written):
            for unread in unwritten:
                written[unread] = self._letter(unread, describe)

    def _post(self, written: dict[int, Letter | None]) -> set[int]:
        """Sends the letters, by the unread message that each replaces; or says which it lacks."""
        ledger, replacements = self._ledger, {}
        with ledger.store.write() as store:
            readers = [(a, *ledger.unread(self._sender, a.agent_id)) for a in self._recipients()]
            unwritten = {unread for _, unread, _ in readers} - written.keys()
            if unwritten or not readers:
                return unwritten
            for agent, unread, latest in readers:
                if letter := written[unread]:
                    sent = letters.send(store, self._sender, agent, *letter, latest=latest)
                    replacements[sent] = unread
                else:
                    letters.withdraw(store, self._sender, agent, latest)
            ledger.mailed(replacements)
        return set()

    def _letter(self, unread: int, describe: reports.Describe | None) -> Letter | None:
        """None if nothing is left to say."""
        front, monitor, changes = self._front, self.monitor, self._ledger.changes(unread)
        net = [change for change in changes if change.before != change.after]
        # Changes that cancel out matter only to a reader who was promised a count of them.
        if not isinstance(front.notify, schema.Throttle | schema.Rollup):
            changes = net
        if not changes:
            return None
        changes = sorted(changes, key=lambda change: change.before == change.after)
        if describe and isinstance(front.watch, schema.Schedule):
            subject, lines = self._title, describe("", *self._ledger.items(changes[0]))
        else:
            subject = f"{self._title}: {text.count(sum(c.times for c in changes), 'change')}"
            lines = reports.summary(self._ledger, changes, describe)
        body = letters.event(printable(str(monitor.path)), monitor.instructions, lines)
        is_deletion = self._can_escalate() and any(change.after is None for change in net)
        return subject, body, front.urgency[is_deletion]
