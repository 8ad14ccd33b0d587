"""What a watch monitor last saw, and the changes that it has not yet mailed.

A change commits with the new baseline, and a message with the clearing of its changes. So a
runner that is killed at any point loses nothing and repeats nothing.
"""

import os
from typing import Literal, NamedTuple

from bus.agents import registry
from bus.fast.record import Record
from bus.messages import recovery
from bus.store.database import Store, queries
from bus.watch.monitors.sources.base import Found, Item

SQL = queries(__file__)

_LONG_AGO = 1  # Changes held since then are due, whatever `notify` says.


class State(Record):
    """A row of `monitors`."""

    id: int
    place: str
    scope: str | None
    failure: str | None
    failed_at: int | None
    looked_at: int
    first_at: int | None
    last_at: int | None
    sent_at: int


class Change(NamedTuple):
    """An item's net change. A digest is None where the item does not exist."""

    key: str
    times: int
    before: str | None
    after: str | None
    message: int

    @property
    def verb(self) -> Literal["created", "modified", "deleted"]:
        return "modified" if self.before and self.after else "created" if self.after else "deleted"


def state_of(store: Store, place: str) -> State | None:
    return store.one(State, SQL["by_place"], place=place)


def digests(store: Store, state: State) -> dict[str, str]:
    return dict(store.rows(SQL["digests"], monitor=state.id))


class Baseline:
    """One monitor's stored items and changes. Make a new one after a failed write: it caches."""

    def __init__(self, store: Store, place: str) -> None:
        self.store = store
        with store.write():
            self.state = store.all(State, SQL["open"], place=place, now=store.now)[0]
        self.known = digests(store, self.state)
        self._own = {"monitor": self.state.id}

    def save(self, **changes: object) -> None:
        """Stores changes to the monitor's row. Call inside a write."""
        self.state = self.state.but(looked_at=self.store.now, **changes)
        self.store.run(SQL["save"], **vars(self.state))

    def start_afresh(self) -> None:
        with self.store.write():
            self.store.run(SQL["clear"], **self._own)
            self.save(scope=None, first_at=None, last_at=None)
        self.known = {}

    def record(self, found: Found, scope: str) -> None:
        """Stores what a look found. The first look under a scope counts as no change."""
        has_baseline, has_news = self.state.scope == scope, False
        with self.store.write() as store:
            for key, item in found.items():
                if has_baseline and (item is None or item.is_news):
                    store.run(SQL["note_change"], key=key, **self._own)
                    has_news = True
                if item is None:
                    store.run(SQL["remove_item"], key=key, **self._own)
                    del self.known[key]
                else:
                    held = {"key": key, "digest": item.digest, "content": item.content}
                    store.run(SQL["put_item"], **held, **self._own)
                    self.known[key] = item.digest
            times = {"first_at": self.state.first_at or store.now, "last_at": store.now}
            self.save(scope=scope, **times if has_news else {})

    def holds_a_deletion(self) -> bool:
        return bool(self.store.value(SQL["holds_a_deletion"], **self._own))

    def unread(self, sender: str, recipient: str) -> tuple[int, str]:
        """Returns the recipient's unread message, or 0, and the `latest` label to replace it."""
        ends = {"sender": sender, "recipient": recipient}
        rows = self.store.rows(SQL["unread"], **ends, **self._own)
        return (rows[0][0], rows[0][1]) if rows else (0, os.urandom(8).hex())

    def changes(self, unread: int) -> list[Change]:
        """Returns the changes not yet mailed, merged with those in the `unread` message."""
        rows = self.store.rows(SQL["changes"], unread=unread, **self._own)
        return [Change(*row) for row in rows]

    def items(self, change: Change) -> tuple[Item | None, Item | None]:
        where = {"message": change.message, "key": change.key}
        before, after = self.store.rows(SQL["contents"], **where, **self._own)[0]
        return (
            Item(change.before, before) if change.before else None,
            Item(change.after, after) if change.after else None,
        )

    def mailed(self, replacements: dict[int, int]) -> None:
        """Files the changes under the new messages, in the write that stored them.

        `replacements` maps each new message to the unread one that it replaces.
        """
        for message, unread in replacements.items():
            self.store.run(SQL["attach"], message=message, unread=unread, **self._own)
        sent_at = self.store.now if replacements else self.state.sent_at
        self.store.run(SQL["forget_told"], sent_at=sent_at, **self._own)
        self.save(first_at=None, last_at=None, sent_at=sent_at)

    def hold_again_if_abandoned(self) -> None:
        """Makes the last message's changes due again if all its readers exited without reading.

        Their copies stay, since they may resume. Call inside a write.
        """
        store = self.store
        copies = store.rows(SQL["last_mailing"], sent_at=self.state.sent_at, **self._own)
        for _, recipient, status in copies:
            agent = registry.find(store, recipient)
            if status not in ("new", "claimed") or (agent and recovery.check_alive(store, agent)):
                return
        if copies:
            store.run(SQL["hold_again"], message=copies[0][0], **self._own)
            self.save(first_at=_LONG_AGO, last_at=self.state.last_at or _LONG_AGO, sent_at=0)
