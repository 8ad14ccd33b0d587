"""This machine's name, and its database id.

Packet numbers and message ids hold only between two particular databases, so each has a random
id. When either id changes, the mail that was open between the two fails, and its senders are told.
"""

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


def register(store: Store, name: str, *, afresh: bool) -> None:
    """Stores the name of a bus that has never connected. Any other is renamed after `claim`."""
    own = remote.here(store)
    if own and own.name == name:
        return
    if own is None or own.connected_at is None:
        renew_database_id(store, name, f"this machine was renamed to {name}")
    elif not afresh:
        raise RefusedError(
            f"this bus is known as {own.name}; use `--as {own.name}`, or add --afresh to rename "
            "it, which fails the mail that it has open with other machines"
        )


def claim(store: Store, name: str, holder: protocol.Presence | None, *, afresh: bool) -> str | None:
    """Refuses a name that is taken. Returns why this bus needs a new database id, if it does."""
    own = here(store)
    if holder and holder.life not in (own.life, own.former_life):
        if not afresh:
            raise RefusedError(
                f"the name {name} belongs to another machine's bus; choose another, "
                "or add --afresh if that one is gone for good"
            )
        if own.name == name and remote.ever_heard(store):  # The others have erased it.
            return f"this bus took back the name {name}"
    if own.name != name:
        return f"this machine was renamed to {name}"
    return RESTORED if holder and holder.life == own.life and is_behind(store, holder) else None


def is_behind(store: Store, earlier: protocol.Presence) -> bool:
    """Whether this database once announced more packets than it now has, as after a restore."""
    for name, mark in earlier.marks.items():
        other = remote.find(store, name)
        if other is None or (
            other.life == mark.life and (other.packed < mark.packed or other.landed < mark.landed)
        ):
            return True
    return False


def renew_database_id(store: Store, name: str, why: str) -> None:
    for other in remote.ever_heard(store):
        forgetting.erase(store, other.name, why)
    store.run(SQL["renew_database_id"], name=name, life=os.urandom(8).hex())
