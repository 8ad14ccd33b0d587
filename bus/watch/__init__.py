"""Outside events as mail. docs/watch.md describes both kinds of watch.

    with Bus(me="ci") as bus:
        Streams(bus.store, bus.me).add("errors", ["tail", "-F", "app.log"], match="ERROR")

`bus.watch.monitors.Monitors` is its like for declared monitors.
"""

from __future__ import annotations

import re
import threading
import time

from bus import text
from bus.drain.watching import STREAM_TOPIC
from bus.errors import BusError, RefusedError, UsageError
from bus.mail import addressing, agents, post, processes
from bus.mail.model import Agent, Draft
from bus.store.database import Store
from bus.watch import feeds, streams, watcher
from bus.watch.streams import StreamInfo

_STOPPING = 15.0  # Seconds.


def _is_sandboxed(caller: Agent) -> bool:
    """A command that cannot see its own host has pids of its own, which all end with it."""
    has_host = caller.is_session and caller.pid and caller.process
    return bool(has_host) and processes.is_running(caller.pid, caller.process) is None


class Streams:
    """Starts, lists and stops streams on behalf of one caller."""

    def __init__(self, store: Store, caller: Agent) -> None:
        self._store, self._caller = store, caller

    def add(
        self,
        name: str,
        command: list[str] | None = None,
        *,
        ws: str | None = None,
        subprotocols: list[str] | None = None,
        to: list[str] | None = None,
        match: str | None = None,
        timeout: text.Duration | None = None,
        urgency: str = "high",
    ) -> StreamInfo:
        """Mails each line of a command, or each frame of a WebSocket. Returns once it has begun."""
        if bool(command) == bool(ws):
            raise UsageError("say what to watch, with either `-- COMMAND...` or --ws URL")
        if subprotocols and not ws:
            raise UsageError("--protocol goes with --ws; leave it out")
        if _is_sandboxed(self._caller):
            raise RefusedError(
                "this sandbox would end the watch when this command ends; instead, run "
                "`COMMAND | bus watch pipe --name N` as a background task"
            )
        request = self._request(name, to, match, timeout, urgency)
        request = request.but(command=command, ws=ws, subprotocols=subprotocols)
        return streams.info(self._store, watcher.detach(self._store, request))

    def pipe(
        self,
        name: str,
        *,
        to: list[str] | None = None,
        match: str | None = None,
        timeout: text.Duration | None = None,
        urgency: str = "high",
    ) -> str:
        """Mails each line of standard input. Blocks, and returns why it ended."""
        request = self._request(name, to, match, timeout, urgency)
        piped = watcher.Watcher(self._store, request, feeds.Feed())
        piped.start()
        is_main = threading.current_thread() is threading.main_thread()
        return piped.run(catching_signals=is_main).words

    def running(self) -> list[StreamInfo]:
        """Everybody's. One whose watcher has been killed is reported now, and left out."""
        with self._store.write() as store:
            streams.settle(store)
            return [streams.info(store, stream) for stream in streams.listed(store)]

    def stop(self, name: str) -> StreamInfo:
        """Returns once the watcher has ended its command and mailed its last events."""
        store, caller = self._store, self._caller.agent_id
        with store.signals.listen(STREAM_TOPIC) as bell:
            with store.write():
                stream = streams.named(store, name, caller)
                store.run("watch.ask_to_stop", id=stream.id, agent_id=caller)
                store.ring(STREAM_TOPIC)
            deadline = time.monotonic() + _STOPPING
            while any(each.id == stream.id for each in self.running()):
                if time.monotonic() > deadline:
                    raise BusError(f"its watcher does not answer; look at process {stream.pid}")
                bell.wait(0.5)
        return streams.info(store, stream)

    def _request(
        self,
        name: str,
        to: list[str] | None,
        match: str | None,
        timeout: text.Duration | None,
        urgency: str,
    ) -> streams.Request:
        agents.check_name(name, "watch name")
        post.check(Draft(body=name, urgency=urgency))
        try:
            re.compile(match or "")
        except (re.error, OverflowError, RecursionError) as error:
            raise UsageError(f"--match is not a regular expression ({error}); correct it") from None
        with self._store.write() as store:
            found = addressing.recipients(store, self._caller, to) if to else [self._caller]
        if gone := [agent.name for agent in found if not streams.is_present(agent)]:
            raise RefusedError(f"{gone[0]} has exited, and a watch ends with it; see `bus list`")
        return streams.Request(
            name=name,
            owner=self._caller.agent_id,
            recipients=[agent.agent_id for agent in found],
            urgency=urgency,
            match=match,
            timeout=None if timeout is None else text.milliseconds(timeout, "timeout"),
        )
