"""Ends what is open with a machine that is gone, or is no longer the one that it was.

Frames are numbered in *eras*. To forget a machine is to drop its frames and skip to the next era,
where the numbers that it still uses mean nothing. If it returns, it sees that and follows.
"""

from __future__ import annotations

from collections import Counter

from bus import text
from bus.agents import remote
from bus.link import receipts
from bus.messages import states, storage
from bus.store.database import Store, queries

SQL = queries(__file__)

_ERA = 10**12
_LAST_ERA = 999_999  # A frame's number has 18 digits at most.
_TOLD_SINGLY = 20
_PAGE = 200


def era_of(frame_number: int) -> int:
    return min(frame_number // _ERA, _LAST_ERA)


def erase(store: Store, name: str, why: str) -> None:
    """For when either of the two has begun a new life."""
    _part(store, name, why)
    store.run(SQL["erase"], machine=name)


def forget(store: Store, name: str, how: str = "was given up with `bus link forget`") -> list[int]:
    """Gives up on a machine until it is heard again. Returns the messages that this fails."""
    with store.write():
        other = remote.machine(store, name)
        unsent = store.column(SQL["unsent"], machine=other.name)
        failed = _part(store, other.name, f"{other.name} {how}", unsent)
        _begin_era(store, other.name, era_of(other.confirmed + _ERA))
        store.run(SQL["forget"], machine=other.name, now=store.now)
        return failed


def follow(store: Store, name: str, era: int) -> None:
    """For a machine that forgot this one, and so told its own senders that their mail failed."""
    why = f"{name} gave this machine up"
    for message_id in store.column(SQL["open_arrivals"], machine=name):
        receipts.withdraw(store, storage.get(store, message_id), why)
    _part(store, name, f"{why}, and may or may not have read it")
    _begin_era(store, name, era)


def clear_roster(store: Store, name: str) -> None:
    store.run(SQL["clear_roster"], machine=name)


def _begin_era(store: Store, name: str, era: int) -> None:
    store.run(SQL["begin_era"], machine=name, number=era * _ERA)


def _part(store: Store, name: str, why: str, unsent: list[int] | None = None) -> list[int]:
    failed = _fail(store, sorted(store.column(SQL["awaited"], machine=name) + (unsent or [])), why)
    clear_roster(store, name)
    store.run(SQL["part"], machine=name)
    store.notify(remote.TOPIC)
    return failed


def _fail(store: Store, ids: list[int], why: str) -> list[int]:
    """Each question and direct job is answered. A backlog must not fill its sender's mailbox."""
    failed, backlogs = [], Counter[str]()
    for start in range(0, len(ids), _PAGE):
        page = [m for m in storage.get_all(store, ids[start : start + _PAGE]) if m.is_open]
        for message in page:
            failed.append(message.id)
            is_awaited = message.kind == "request" or (message.is_job and not message.queue)
            backlogs[message.from_agent] += not is_awaited
            if is_awaited or backlogs[message.from_agent] <= _TOLD_SINGLY:
                receipts.bounce(store, message, why)
        states.end(store, [message.id for message in page], "failed", note=why)
    for sender, backlog in backlogs.items():
        if backlog > _TOLD_SINGLY:
            more = text.count(backlog - _TOLD_SINGLY, "more message")
            storage.send_notice(store, sender, f"{more} failed: {why}. See `bus log`.")
    return failed
