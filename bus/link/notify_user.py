"""Tells the person of mail from other machines, as `bus.messages.notify_user` does of local mail.

That may run their `notify` command, so the words and the rate are fixed here, not by the sender.
"""

import time

from bus.agents import registry
from bus.agents.model import HUMAN
from bus.messages import notify_user
from bus.store.database import Store

_GAP = 10  # Seconds, which is as long as tmux shows it.


class Notifier:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._machines: set[str] = set()
        self._quiet_until = 0.0

    def add(self, machines: set[str]) -> None:
        self._machines |= machines
        self.notify_if_due()

    def notify_if_due(self) -> None:
        if not self._machines or time.monotonic() < self._quiet_until:
            return
        senders = ", ".join(sorted(self._machines))
        self._machines.clear()
        if unread := registry.unread(self._store, HUMAN):
            self._quiet_until = time.monotonic() + _GAP
            notify_user.tell(self._store, f"mail for you from {senders}, {unread:,} unread in all")
