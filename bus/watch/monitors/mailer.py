"""One monitor's mail: its changes, its failures, and what a newcomer is owed of each."""

from collections.abc import Callable

from bus import text
from bus.agents.model import Agent
from bus.messages import finish, recovery, storage
from bus.watch import event_mail
from bus.watch.monitors import reports, schema
from bus.watch.monitors.baseline import Ledger
from bus.watch.monitors.definition import Declared

_HEALTH = {
    "failing": "cannot look, and keeps its baseline until it can:",
    "recovered": "works again. It had failed with:",
}

Letter = tuple[str, str, str]
"""A subject, a body and an urgency."""


class Mailer:
    def __init__(
        self, monitor: Declared, ledger: Ledger, audience: Callable[[], list[str]]
    ) -> None:
        assert monitor.front
        self._monitor, self._ledger, self._audience = monitor, ledger, audience
        self._front = front = monitor.front
        self._sender = event_mail.sender_id("monitor", monitor.id)
        self._title = front.name or getattr(front.watch, "label", None) or monitor.id
        usual, highest = front.urgency
        self._can_escalate = usual != highest and isinstance(front.watch, schema.FileFingerprint)

    def _recipients(self) -> list[Agent]:
        """Call inside a write."""
        store = self._ledger.store
        return [
            a
            for a in event_mail.recipients(store, self._audience())
            if recovery.check_alive(store, a)
        ]

    def due_at(self, now: int) -> int | None:
        is_deletion = self._can_escalate and self._ledger.holds_a_deletion()
        return reports.due_at(
            self._front, self._front.urgency[is_deletion], self._ledger.state, now
        )

    def catch_up(self) -> None:
        """Gives the agents who are here now what earlier ones took with them."""
        ledger = self._ledger
        with ledger.store.write():
            recipients = self._recipients()
            if recipients:
                ledger.hold_again_if_abandoned()
            for recipient in recipients if ledger.state.failure else ():
                self._tell_health(recipient, "failing", "quiet")

    def note_health(self, failure: str | None) -> None:
        """A failure is reported once, however its cause changes, and so is recovery."""
        ledger, urgency = self._ledger, self._front.urgency[0]
        with ledger.store.write() as store:
            if failure:
                ledger.save(failure=failure, failed_at=ledger.state.failed_at or store.now)
            for recipient in self._recipients():
                if failure:
                    self._tell_health(recipient, "failing", urgency)
                elif storage.find_by_key(store, self._sender, recipient, self._once("failing")):
                    self._tell_health(recipient, "recovered", urgency)
            if not failure:
                ledger.save(failure=None, failed_at=None)

    def _once(self, news: str) -> str:
        state = self._ledger.state
        return f"{state.id} {news} {state.failed_at}"

    def _tell_health(self, recipient: Agent, news: str, urgency: str) -> None:
        store, state = self._ledger.store, self._ledger.state
        cause = event_mail.observed([state.failure or ""])
        body = f"Monitor {self._monitor.id} {_HEALTH[news]}\n{cause}"
        letter = f"{self._title}: {news}", body, urgency
        latest = f"{state.id} {news}"  # One that flaps leaves two messages unread.
        event_mail.send(
            store, self._sender, recipient, *letter, latest=latest, once=self._once(news)
        )

    def send_changes(self, describe: reports.Describe | None) -> None:
        """Each recipient is left with one unread message, which has all that it has not seen."""
        self.catch_up()  # An agent may have come or gone since the runner last looked.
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
                    sent = event_mail.send(store, self._sender, agent, *letter, latest=latest)
                    replacements[sent] = unread
                else:
                    finish.withdraw_labelled(store, self._sender, agent, latest)
            ledger.mailed(replacements)
        return set()

    def _letter(self, unread: int, describe: reports.Describe | None) -> Letter | None:
        """None if nothing is left to say."""
        front, monitor, changes = self._front, self._monitor, self._ledger.changes(unread)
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
        body = event_mail.event(monitor.shown_path, monitor.instructions, lines)
        is_deletion = self._can_escalate and any(change.after is None for change in net)
        return subject, body, front.urgency[is_deletion]
