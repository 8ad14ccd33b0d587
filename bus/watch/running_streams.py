"""The record of running streams, the one message that ends each, and how to stop one.

It lies outside `streams`, so that a process which follows none need not load a watcher.
"""

import time

from bus import text
from bus.agents import registry
from bus.agents.model import Agent
from bus.errors import BusError, NotFoundError
from bus.fast.record import Record
from bus.store.database import Store, queries
from bus.watch import event_mail
from bus.watch.autostart import STREAM_TOPIC, lost_streams

SQL = queries(__file__)

_STOP_TIMEOUT = 15.0  # Seconds.


class Ending(Record):
    words: str
    stderr: tuple[str, ...] = ()
    is_quiet: bool = False
    """Its message wakes nobody."""


KILLED = Ending(
    words="its watcher was killed, and later events are not seen (a sandbox or a reboot does "
    "that too); add it again if it is still needed"
)


OUTDATED = Ending(
    words="bus was upgraded to a format that its watcher cannot write, so its latest events are "
    "not seen; add it again if it is still needed"
)


class Stream(Record):
    """A row of `streams`."""

    id: int
    name: str
    owner: str
    recipients: str
    urgency: str
    source: str
    pid: int
    started_at: int
    events: int
    stopped_by: str | None

    @property
    def sender(self) -> str:
        return event_mail.sender_id("watch", self.name)


class StreamInfo(Record):
    """A stream as lists show it."""

    id: int
    name: str
    to: list[str]
    urgency: str
    source: str
    pid: int
    started_at: int
    events: int


def info(store: Store, stream: Stream) -> StreamInfo:
    known = dict(vars(stream))
    known["to"] = [agent.name for agent in recipients(store, stream)]
    return StreamInfo(**{name: known[name] for name in StreamInfo.__annotations__})


def listed(store: Store) -> list[Stream]:
    return store.all(Stream, SQL["streams"])


def find(store: Store, stream_id: int) -> Stream | None:
    return store.one(Stream, SQL["stream"], id=stream_id)


def is_owned_by(store: Store, stream: Stream, agent_id: str) -> bool:
    owner = registry.find(store, stream.owner)  # By an alias, if it has since taken another name.
    return owner is not None and owner.agent_id == agent_id


def named(store: Store, name: str, caller: str) -> Stream:
    """Returns the caller's stream of that name, else the only one, else the one with that id."""
    running = listed(store)
    matches = [stream for stream in running if stream.name.casefold() == name.casefold()]
    matches = [stream for stream in matches if is_owned_by(store, stream, caller)] or matches
    matches = matches or [stream for stream in running if str(stream.id) == name]
    if len(matches) > 1:
        ids = ", ".join(str(stream.id) for stream in matches)
        raise NotFoundError(f"several agents have a watch named {name}; give its id: {ids}")
    if not matches:
        raise NotFoundError(f"no watch {text.line(name, 80)!r} is running; see `bus watch list`")
    return matches[0]


def recipients(store: Store, stream: Stream) -> list[Agent]:
    return event_mail.recipients(store, stream.recipients.split("\n"))


def finish(store: Store, stream: Stream, ending: Ending, origin: str | None = None) -> None:
    """Removes the stream, inside a write. Only the caller that removes it sends its last mail."""
    if store.run(SQL["remove_stream"], id=stream.id):
        store.notify(STREAM_TOPIC)
        tell_of_ending(store, stream, ending, origin)


def carry_over(current: Store, restored: Store) -> None:
    """Gives a restored database the streams that run now, in place of those that ran then."""
    for stream in listed(restored):
        restored.run(SQL["remove_stream"], id=stream.id)
    for stream in listed(current):
        restored.run(SQL["copy_stream"], **vars(stream))


def tell_of_ending(store: Store, stream: Stream, ending: Ending, origin: str | None = None) -> None:
    body = f"Watch {stream.name} has ended: {text.line(ending.words, 500)}."
    if ending.stderr:
        body += f"\nIts last lines on stderr:\n{event_mail.observed(ending.stderr)}"
    urgency = "quiet" if ending.is_quiet else stream.urgency
    for recipient in recipients(store, stream):
        if recipient.agent_id != stream.stopped_by:
            event_mail.send(store, stream.sender, recipient, "ended", body, urgency, origin=origin)


def finish_lost(store: Store) -> None:
    for stream_id in lost_streams(store):
        if stream := find(store, stream_id):
            finish(store, stream, KILLED)


def report_lost(store: Store) -> None:
    """Ends the streams whose watcher has died. Takes no lock if there are none."""
    if lost_streams(store):
        with store.write():
            finish_lost(store)


class RunningStreams:
    """Lists and stops streams on behalf of one caller."""

    def __init__(self, store: Store, caller: Agent) -> None:
        self._store, self._caller = store, caller

    def running(self) -> list[StreamInfo]:
        """Returns everybody's streams, after ending those whose watcher has died."""
        report_lost(self._store)
        with self._store.read() as store:
            return [info(store, stream) for stream in listed(store)]

    def stop(self, name: str) -> StreamInfo:
        """Returns once the watcher has ended its command and mailed its last events."""
        store, caller = self._store, self._caller.agent_id
        with store.signals.listen(STREAM_TOPIC) as listener:
            with store.write():
                stream = named(store, name, caller)
                store.run(SQL["ask_to_stop"], id=stream.id, agent_id=caller)
                store.notify(STREAM_TOPIC)
            deadline = time.monotonic() + _STOP_TIMEOUT
            while find(store, stream.id):
                if time.monotonic() > deadline:
                    raise BusError(f"its watcher does not answer; look at process {stream.pid}")
                listener.wait(0.5)
                report_lost(store)
        return info(store, stream)
