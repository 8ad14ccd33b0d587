"""Which streams still have a watcher. Hooks import this, so it lies outside `streams`."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.store.database import Store

STREAM_TOPIC = "streams"
"""Each watcher listens here, with its stream's id as its role."""


def lost_streams(store: Store) -> list[int]:
    """Those whose watcher has gone without a word."""
    ids = store.column("watch.stream_ids")
    heard = {name.partition(".")[0] for name in ids and store.signals.listeners(STREAM_TOPIC)}
    return [stream_id for stream_id in ids if str(stream_id) not in heard]
