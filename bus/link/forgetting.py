"""Ends the open mail with a machine that is gone, or whose database was replaced.

Packet numbers are divided into *epochs*. Forgetting a machine drops its packets and skips to the
next epoch, so that its old numbers are ignored. If it returns, it sees the new epoch and joins it.
"""

import time
from collections import Counter

from bus import text
from bus.agents import remote
from bus.link import receipts
from bus.messages import outcomes, states, storage
from bus.store.database import Store, array, queries

SQL = queries(__file__)

_EPOCH = 10**12
_LAST_EPOCH = 999_999  # A packet's number has 18 digits at most.
_PAUSE = 0.01  # Seconds between batches: longer than a writer sleeps between tries for the lock.

BATCH = 10_000
"""The most messages that `forget` fails in one transaction, since senders wait meanwhile."""


def epoch_of(packet_number: int) -> int:
    return min(packet_number // _EPOCH, _LAST_EPOCH)


def erase(store: Store, name: str, why: str) -> None:
    """Removes all record of a machine, after it or this one has got a new database id."""
    _end_open_mail(store, name, why)
    store.run(SQL["erase"], machine=name)


def forget(store: Store, name: str, how: str = "was given up with `bus link forget`") -> list[int]:
    """Gives up on a machine until it is heard again. Returns the messages that this fails."""
    failed: list[int] = []
    with store.read():
        other = remote.machine(store, name)
        backlog = _backlog(store, other.name)
    why = f"{other.name} {how}"
    for end in range(BATCH, len(backlog), BATCH):
        with store.write():
            failed += _fail(store, backlog[end - BATCH : end], why)
        time.sleep(_PAUSE)
    with store.write():
        other = remote.machine(store, name)
        failed += _fail(store, _backlog(store, other.name), why)
        _unlink(store, other.name)
        _begin_epoch(store, other.name, epoch_of(other.confirmed + _EPOCH))
        store.run(SQL["forget"], machine=other.name, now=store.now)
        return failed


def _backlog(store: Store, name: str) -> list[int]:
    return sorted(
        store.column(SQL["awaited"], machine=name) + store.column(SQL["unsent"], machine=name)
    )


def join_epoch(store: Store, name: str, epoch: int) -> None:
    """Ends the open mail with a machine that forgot this one, and takes up its new epoch."""
    why = f"{name} gave this machine up"
    for message_id in store.column(SQL["open_arrivals"], machine=name):
        receipts.withdraw(store, storage.get(store, message_id), why)
    _end_open_mail(store, name, f"{why}, and may or may not have read it")
    _begin_epoch(store, name, epoch)


def clear_roster(store: Store, name: str) -> None:
    store.run(SQL["clear_roster"], machine=name)


def _begin_epoch(store: Store, name: str, epoch: int) -> None:
    store.run(SQL["begin_epoch"], machine=name, number=epoch * _EPOCH)


def _end_open_mail(store: Store, name: str, why: str) -> None:
    _fail(store, store.column(SQL["awaited"], machine=name), why)
    _unlink(store, name)


def _unlink(store: Store, name: str) -> None:
    clear_roster(store, name)
    store.run(SQL["unlink"], machine=name)
    store.notify(remote.TOPIC)


def _fail(store: Store, ids: list[int], why: str) -> list[int]:
    """Fails those that are open, tells their senders, and returns their ids.

    Each request and direct job gets its own answer. If the others are many, each sender gets one
    notice for them all, so that a backlog does not fill its mailbox.
    """
    rows = store.rows(SQL["open"], ids=array(ids))
    failed = [message_id for message_id, _, _ in rows]
    awaited = [message_id for message_id, _, is_awaited in rows if is_awaited]
    others = Counter(sender for _, sender, is_awaited in rows if not is_awaited)
    are_many = others.total() > outcomes.MOST_TOLD_SINGLY
    for message_id in awaited if are_many else failed:
        receipts.bounce(store, storage.get(store, message_id), why)
    if are_many:
        states.end(store, failed, "failed", note=why, tells=False)
        for sender, count in others.items():
            words = f"{text.count(count, 'message')} failed: {why}. See `bus log`."
            storage.send_notice(store, sender, words)
    return failed
