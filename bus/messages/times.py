"""Finds where in the log a time begins.

Ids do not rise with time once the clock has been set back, so that takes a scan. The file
`bus.db-times` keeps the latest time in each stretch of messages that has been scanned, so that
no stretch is scanned twice. A send does nothing for it, and it may be deleted.
"""

import os
from contextlib import suppress

from bus.fast import json
from bus.store.database import Store, queries
from bus.system import files

SQL = queries(__file__)

STRETCH = 5000
"""Messages in each stretch."""

_MOST_BYTES = 4 << 20

Stretch = tuple[int, int, int]
"""The id and the time of its last message, and the latest time of any."""


def last_before(store: Store, time: int) -> int:
    """Returns the id just before the first message sent at or after the time."""
    after = 0
    for last, _, latest in _stretches(store):
        if latest >= time:
            break
        after = last
    return int(store.value(SQL["last_before"], time=time, after=after))


def _stretches(store: Store) -> list[Stretch]:
    """Returns every whole stretch, and keeps those that are new."""
    version = store.connection.pragma("schema_version")  # A restore raises it.
    found = _load(store, version)
    known = len(found)
    while rows := store.rows(SQL["stretch"], after=found[-1][0] if found else 0, size=STRETCH):
        found += rows
    if len(found) > known:
        with suppress(OSError):  # Then the next call scans again.
            files.replace(store.path + "-times", json.dumps([version, found]).encode())
    return found


def _load(store: Store, version: int) -> list[Stretch]:
    """Returns what the file has, unless it is damaged or is about another history."""
    try:
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with open(os.open(store.path + "-times", flags), "rb") as file:
            its_version, kept = json.loads((file.read(_MOST_BYTES) or b"").decode())
        found = [(last, sent, latest) for last, sent, latest in kept]
    except (OSError, ValueError, TypeError, RecursionError):
        return []
    if not found or not all(type(n) is int and abs(n) < 1 << 63 for row in found for n in row):
        return []
    last, sent, _ = found[-1]
    return found if (version, store.value(SQL["sent"], id=last)) == (its_version, sent) else []
