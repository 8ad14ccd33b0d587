"""A monitor's baseline, and the changes that it has not yet mailed.

A change and the baseline that includes it commit together, as do a message and the clearing of
what it tells. So a runner that is killed at any point loses nothing and repeats nothing.
"""

import os
from typing import NamedTuple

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
    def verb(self) -> str:
        return "modified" if self.before and self.after else "created" if self.after else "deleted"


def state_of(store: Store, place: str) -> State | None:
    return store.one(State, SQL["by_place"], place=place)


def digests(store: Store, state: State) -> dict[str, str]:
    return dict(store.rows(SQL["digests"], monitor=state.id))


class Ledger:
    """After a failed write, make a new one: this one's copy of the baseline is then ahead."""

    def __init__(self, store: Store, place: str) -> None:
        self.store = store
        with store.write():
            self.state = store.all(State, SQL["open"], place=place, now=store.now)[0]
        self.known = digests(store, self.state)
        self._own = {"monitor": self.state.id}

    def save(self, **changes: object) -> None:
        """Call inside a write."""
        self.state = self.state.but(looked_at=self.store.now, **changes)
        self.store.run(SQL["save"], **vars(self.state))

    def start_afresh(self) -> None:
        with self.store.write():
            self.store.run(SQL["clear"], **self._own)
            self.save(scope=None, first_at=None, last_at=None)
        self.known = {}

    def record(self, found: Found, scope: str) -> None:
        """The first look under a scope sets the baseline, in silence."""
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
        """The message that the next one should replace, or 0; and the `latest` that does so."""
        ends = {"sender": sender, "recipient": recipient}
        rows = self.store.rows(SQL["unread"], **ends, **self._own)
        return (rows[0][0], rows[0][1]) if rows else (0, os.urandom(8).hex())

    def changes(self, unread: int) -> list[Change]:
        """All that a reader has not seen, given its unread message from this monitor, or 0."""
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
        """Call in the write that stored these messages, each with the unread one it replaces."""
        for message, unread in replacements.items():
            self.store.run(SQL["attach"], message=message, unread=unread, **self._own)
        sent_at = self.store.now if replacements else self.state.sent_at
        self.store.run(SQL["forget_told"], sent_at=sent_at, **self._own)
        self.save(first_at=None, last_at=None, sent_at=sent_at)

    def hold_again_if_abandoned(self) -> None:
        """Call inside a write. If all who got the last message exited without reading it, its
        changes are due again. Their copies stay, since they may resume."""
        store = self.store
        copies = store.rows(SQL["last_mailing"], sent_at=self.state.sent_at, **self._own)
        for _, recipient, status in copies:
            agent = registry.find(store, recipient)
            if status not in ("new", "claimed") or (agent and recovery.check_alive(store, agent)):
                return
        if copies:
            store.run(SQL["hold_again"], message=copies[0][0], **self._own)
            self.save(first_at=_LONG_AGO, last_at=self.state.last_at or _LONG_AGO, sent_at=0)
