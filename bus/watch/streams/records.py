"""How a watcher enters its stream in the record, and how the stream ends if the watcher cannot."""

import os
from dataclasses import dataclass

from bus.errors import LimitError, RefusedError
from bus.store.database import Store, queries
from bus.watch import running_streams
from bus.watch.running_streams import Ending, Stream

SQL = queries(__file__)

MOST = 100


@dataclass(frozen=True)
class Request:
    """What a watcher is to do. It travels by pipe, and is never stored."""

    name: str
    owner: str
    recipients: list[str]
    urgency: str
    match: str | None
    timeout: int | None
    command: list[str] | None
    ws: str | None
    subprotocols: list[str] | None
    origin: str | None = None
    """The session that added it, if its mail may have to wait for approval."""


def register(store: Store, request: Request, source: str) -> Stream:
    running_streams.finish_lost(store)
    running = running_streams.listed(store)
    if len(running) >= MOST:
        raise LimitError(f"{MOST} watches are running, which is the limit; `bus watch stop` one")
    for stream in running:
        is_namesake = stream.name.casefold() == request.name.casefold()
        if is_namesake and running_streams.is_owned_by(store, stream, request.owner):
            raise RefusedError(
                f"you have a watch named {stream.name}; choose another name, or run "
                f"`bus watch stop {stream.name}`"
            )
    [added] = store.all(
        Stream,
        SQL["add_stream"],
        name=request.name,
        owner=request.owner,
        recipients="\n".join(request.recipients),
        urgency=request.urgency,
        source=source,
        pid=os.getpid(),
        now=store.now,
    )
    return added


def report_killed(database: str, stream_id: str) -> None:
    """Ends a stream whose watcher was killed. The watcher's `Guard` runs this."""
    _report(database, int(stream_id), running_streams.KILLED)


def report_outdated(database: str, stream_id: str) -> None:
    """Ends a stream for a watcher that is too old for the database, and so starts the new code."""
    _report(database, int(stream_id), running_streams.OUTDATED)


def _report(database: str, stream_id: int, ending: Ending) -> None:
    if os.path.exists(database):
        with Store(database) as store, store.write():
            if stream := running_streams.find(store, stream_id):
                running_streams.finish(store, stream, ending)
