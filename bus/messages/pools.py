"""Which pools serve a queue. One that checks or lands its jobs keeps other workers out."""

from __future__ import annotations

from bus.errors import RefusedError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.store.database import Store

_ROLE = "pool-"

NEVER_ASKS = "never-asks"
"""A second role of a pool whose children act without asking."""


def role(terms: str) -> str:
    """Returns a pool's role on its queue's topic. `terms` is a hash of its check and branch."""
    return _ROLE + terms


def terms_of(store: Store, queue: str) -> set[str]:
    """Returns the terms of each running pool. They are empty for one with no check or branch."""
    roles = store.signals.roles(queue)
    return {each.removeprefix(_ROLE) for each in roles if each.startswith(_ROLE)}


def never_asks(store: Store, queue: str) -> bool:
    return NEVER_ASKS in store.signals.roles(queue)


def is_open_to(store: Store, queue: str, terms: str = "") -> bool:
    return terms_of(store, queue) <= {"", terms}


def require_open_to(store: Store, queue: str, terms: str = "") -> None:
    if not is_open_to(store, queue, terms):
        raise RefusedError(
            f"a pool checks or lands the jobs of {queue}; leave them to it, or run `bus work` with "
            "the same --check and --into"
        )
