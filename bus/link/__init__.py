"""Carries mail between the buses of several machines, through NATS JetStream. See docs/link.md.

    access      which server, and with what credentials    carrier    the running link
    wire        what crosses, and its validation           server     every call to NATS
    identity    this bus's name and life                   outgoing   local changes become frames
    neighbours  what other machines say of themselves      dispatch   frames go to the server
    parting     giving up what is open with one            incoming   frames become local mail
    health      `status` and `doctor`                      receipts   mail follows its twin
    herald      telling the person

Only `carrier`, `dispatch` and `server` need the `link` extra.
"""

from __future__ import annotations

from bus.errors import BusError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from bus.link.credentials import Access
    from bus.store.database import Store


def run(
    store: Store, access: Access, name: str, *, afresh: bool = False, say: Callable[[str], None]
) -> None:
    """Carries mail as machine `name` until it is refused. It may be killed at any moment."""
    try:
        from bus.link.service import Link
    except ModuleNotFoundError as missing:
        raise BusError(
            f"`bus link run` needs {missing.name}; reinstall bus with its `link` extra, "
            "as in `uv tool install '.[link]'`"
        ) from None
    Link(store, access, name, afresh=afresh, say=say).run()
