"""Which pools serve a queue. One that checks or lands its jobs keeps other workers from them."""

from __future__ import annotations

from bus import settings
from bus.errors import RefusedError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.messages.model import Projects
    from bus.store.database import Store

_ROLE = "pool-"

NEVER_ASKS = "never-asks"
"""A second role of a pool whose children act without asking."""


def role(project: str | None, terms: str) -> str:
    """Returns a pool's role on its queue's topic. `terms` is a hash of its check and branch."""
    return f"{_ROLE}{settings.file_name(project or '')}-{terms}"


def _roles(store: Store, queue: str) -> list[str]:
    return [each for each in store.signals.roles(queue) if each.startswith(_ROLE)]


def terms_of(store: Store, queue: str, project: str | None) -> set[str]:
    """Returns the terms of the project's running pools. With no check or branch, they are empty."""
    own = role(project, "")
    return {each.removeprefix(own) for each in _roles(store, queue) if each.startswith(own)}


def would_take(store: Store, queue: str, project: str | None) -> bool:
    """Whether a pool is running that takes this project's jobs."""
    return bool(terms_of(store, queue, project) if project else _roles(store, queue))


def never_asks(store: Store, queue: str) -> bool:
    return NEVER_ASKS in store.signals.roles(queue)


def is_open_to_pool(store: Store, queue: str, project: str | None, terms: str) -> bool:
    return terms_of(store, queue, project) <= {"", terms}


def left_to_workers(store: Store, queue: str, project: str | None) -> Projects:
    """Returns the projects whose jobs an ordinary worker in this one may take."""
    if all(each.endswith("-") for each in _roles(store, queue)):
        return None
    return (project,) if project and is_open_to_pool(store, queue, project, "") else ()


def is_open_to_workers(store: Store, queue: str, project: str | None) -> bool:
    """Whether no pool would check or land a job of this project."""
    return left_to_workers(store, queue, project) != ()


def refusal(queue: str) -> RefusedError:
    return RefusedError(
        f"a pool checks or lands the jobs of {queue}; leave them to it, or run `bus work` with "
        "the same --check, --into and --review"
    )
