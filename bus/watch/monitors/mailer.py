"""Sends a watch monitor's mail: its changes, its failures and its recoveries."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from bus import text
from bus.agents.model import Agent
from bus.messages import finish, recovery, storage
from bus.watch import event_mail
from bus.watch.monitors import reports, schema
from bus.watch.monitors.baseline import Baseline
from bus.watch.monitors.definition import Definition

Health = Literal["failing", "recovered"]
_HEALTH: dict[Health, str] = {
    "failing": "cannot look, and keeps its baseline until it can:",
    "recovered": "works again. It had failed with:",
}


class Mail(NamedTuple):
    subject: str
    body: str
    urgency: str


class Mailer:
    def __init__(
        self, monitor: Definition, baseline: Baseline, recipient_ids: Callable[[], list[str]]
    ) -> None:
        assert monitor.front
        self._monitor, self._baseline, self._recipient_ids = monitor, baseline, recipient_ids
        self._front = front = monitor.front
        self._sender = event_mail.sender_id("monitor", monitor.id)
        self._title = front.name or getattr(front.watch, "label", None) or monitor.id
        usual, highest = front.urgency
        self._can_escalate = usual != highest and isinstance(front.watch, schema.FileFingerprint)

    def _recipients(self) -> list[Agent]:
        """Returns the recipients that are alive. Call inside a write."""
        store = self._baseline.store
        found = event_mail.recipients(store, self._recipient_ids())
        return [agent for agent in found if recovery.check_alive(store, agent)]

    def due_at(self, now: int) -> int | None:
        urgency = self._front.urgency[self._can_escalate and self._baseline.holds_a_deletion()]
        return reports.due_at(self._front, urgency, self._baseline.state, now)

    def catch_up(self) -> None:
        """Tells the current recipients of a failure, and of changes that nobody read."""
        baseline = self._baseline
        with baseline.store.write():
            recipients = self._recipients()
            if recipients:
                baseline.hold_again_if_abandoned()
            for recipient in recipients if baseline.state.failure else ():
                self._tell_health(recipient, "failing", "quiet")

    def note_health(self, failure: str | None) -> None:
        """Reports a failure once, even if its cause changes, and then the recovery once."""
        baseline, urgency = self._baseline, self._front.urgency[0]
        with baseline.store.write() as store:
            if failure:
                baseline.save(failure=failure, failed_at=baseline.state.failed_at or store.now)
            for recipient in self._recipients():
                if failure:
                    self._tell_health(recipient, "failing", urgency)
                elif storage.find_by_key(store, self._sender, recipient, self._once("failing")):
                    self._tell_health(recipient, "recovered", urgency)
            if not failure:
                baseline.save(failure=None, failed_at=None)

    def _once(self, health: Health) -> str:
        state = self._baseline.state
        return f"{state.id} {health} {state.failed_at}"

    def _tell_health(self, recipient: Agent, health: Health, urgency: str) -> None:
        store, state = self._baseline.store, self._baseline.state
        cause = event_mail.observed([state.failure or ""])
        body = f"Monitor {self._monitor.id} {_HEALTH[health]}\n{cause}"
        mail = f"{self._title}: {health}", body, urgency
        latest = f"{state.id} {health}"  # One that flaps leaves two messages unread.
        once = self._once(health)
        event_mail.send(store, self._sender, recipient, *mail, latest=latest, once=once)

    def send_changes(self, describe: reports.Describe | None) -> None:
        """Leaves each recipient one unread message, with all the changes that it has not seen."""
        self.catch_up()  # An agent may have come or gone since the runner last looked.
        written: dict[int, Mail | None] = {}
        # Diffs take time, so they are written outside the lock, and the readers looked at again.
        while unwritten := self._try_to_send(written):
            for unread in unwritten:
                written[unread] = self._compose(unread, describe)

    def _try_to_send(self, written: dict[int, Mail | None]) -> set[int]:
        """Sends the mail in `written`, which is keyed by the unread message that each replaces.

        If a recipient's key is missing, sends nothing and returns the missing keys.
        """
        baseline, replacements = self._baseline, {}
        with baseline.store.write() as store:
            readers = [(a, *baseline.unread(self._sender, a.agent_id)) for a in self._recipients()]
            unwritten = {unread for _, unread, _ in readers} - written.keys()
            if unwritten or not readers:
                return unwritten
            for agent, unread, latest in readers:
                if mail := written[unread]:
                    sent = event_mail.send(store, self._sender, agent, *mail, latest=latest)
                    replacements[sent] = unread
                else:
                    finish.withdraw_labelled(store, self._sender, agent, latest)
            baseline.mailed(replacements)
        return set()

    def _compose(self, unread: int, describe: reports.Describe | None) -> Mail | None:
        """Returns the mail that replaces the `unread` message, or None if no change is left."""
        front, monitor, changes = self._front, self._monitor, self._baseline.changes(unread)
        net = [change for change in changes if change.before != change.after]
        # Changes that cancel out matter only to a reader who was promised a count of them.
        if not isinstance(front.notify, schema.Throttle | schema.Rollup):
            changes = net
        if not changes:
            return None
        changes = sorted(changes, key=lambda change: change.before == change.after)
        if describe and isinstance(front.watch, schema.Schedule):
            subject, lines = self._title, describe("", *self._baseline.items(changes[0]))
        else:
            subject = f"{self._title}: {text.count(sum(c.times for c in changes), 'change')}"
            lines = reports.summary(self._baseline, changes, describe)
        body = event_mail.event(monitor.shown_path, monitor.instructions, lines)
        is_deletion = self._can_escalate and any(change.after is None for change in net)
        return Mail(subject, body, front.urgency[is_deletion])
