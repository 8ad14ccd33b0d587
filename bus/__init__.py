"""A durable mailbox, work queue and doorbell for coding agents.

Hooks and commands start hundreds of times an hour, so the modules on their path import neither
`typing`, `re` nor `json`, and this one imports nothing until a name is asked for.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.api.whole import Bus as Bus
    from bus.backups import restore as restore
    from bus.errors import BusError as BusError
    from bus.errors import LimitError as LimitError
    from bus.errors import NotFoundError as NotFoundError
    from bus.errors import RefusedError as RefusedError
    from bus.errors import StoreError as StoreError
    from bus.errors import UsageError as UsageError
    from bus.messages.model import Draft as Draft
    from bus.messages.model import Message as Message

_HOMES = {
    "bus.api.whole": ["Bus"],
    "bus.backups": ["restore"],
    "bus.errors": [
        "BusError",
        "LimitError",
        "NotFoundError",
        "RefusedError",
        "StoreError",
        "UsageError",
    ],
    "bus.messages.model": ["Draft", "Message"],
}
__all__ = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> object:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(__import__(home, fromlist=[name]), name)
    raise AttributeError(f"module 'bus' has no attribute {name!r}")
