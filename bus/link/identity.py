"""This bus's name among machines.

A machine's *life* is a random id of its database. Frame numbers and message ids mean something
only between two lives, so when either is replaced, what was open between them fails aloud.
"""

from __future__ import annotations

import os

from bus import text
from bus.agents import remote
from bus.agents.remote import Here
from bus.errors import RefusedError, UsageError
from bus.link import forgetting, protocol
from bus.store.database import Store, queries

SQL = queries(__file__)

RESTORED = "this bus was restored from an earlier copy"


def checked_name(given: str) -> str:
    if protocol.MACHINE_NAME.fullmatch(name := given.lower()):
        return name
    raise UsageError(
        f"machine name {text.line(given, 80)!r} must be up to 32 of a-z, 0-9, '-' and '_', "
        "starting with a letter or digit; choose another"
    )


def here(store: Store) -> Here:
    if own := remote.here(store):
        return own
    raise replaced(store)


def replaced(store: Store) -> RefusedError:
    return RefusedError(f"{store.path} was replaced while the link ran; start the link again")


def enrol(store: Store, name: str, *, afresh: bool) -> None:
    """A bus that others know keeps its name until `claim` finds that it may have the new one."""
    own = remote.here(store)
    if own and own.name == name:
        return
    if own is None or own.connected_at is None:
        begin_life(store, name, f"this machine was renamed to {name}")
    elif not afresh:
        raise RefusedError(
            f"this bus is known as {own.name}; use `--as {own.name}`, or add --afresh to rename "
            "it, which fails the mail that it has open with other machines"
        )


def claim(store: Store, name: str, holder: protocol.Presence | None, *, afresh: bool) -> str | None:
    """Judges what the server has under the name. Returns a reason to begin a new life, if any."""
    own = here(store)
    if holder and holder.life not in (own.life, own.former_life):
        if not afresh:
            raise RefusedError(
                f"the name {name} belongs to another machine's bus; choose another, "
                "or add --afresh if that one is gone for good"
            )
        if own.name == name and remote.ever_heard(store):  # They have forgotten what it remembers.
            return f"this bus took back the name {name}"
    if own.name != name:
        return f"this machine was renamed to {name}"
    return RESTORED if holder and holder.life == own.life and is_behind(store, holder) else None


def is_behind(store: Store, earlier: protocol.Presence) -> bool:
    """True if this life once said more than it now remembers, as a restored backup does."""
    for name, mark in earlier.marks.items():
        other = remote.find(store, name)
        if other is None or (
            other.life == mark.life and (other.packed < mark.packed or other.landed < mark.landed)
        ):
            return True
    return False


def begin_life(store: Store, name: str, why: str) -> None:
    for other in remote.ever_heard(store):
        forgetting.erase(store, other.name, why)
    store.run(SQL["begin_life"], name=name, life=os.urandom(8).hex())
