"""Streams: each line of a command, or frame of a WebSocket, becomes mail.

with Bus(me="ci") as bus:
    Streams(bus.store, bus.me).add("errors", ["tail", "-n0", "-F", "app.log"], match="ERROR")
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import TypedDict, Unpack

from bus import hosts, text
from bus.agents import registry
from bus.agents.model import Agent
from bus.errors import RefusedError, UsageError
from bus.hosts import calling_session
from bus.messages import addressing, storage
from bus.messages.model import Draft
from bus.system import processes
from bus.watch import running_streams
from bus.watch.running_streams import RunningStreams, StreamInfo
from bus.watch.streams import watcher
from bus.watch.streams.records import Request


class Options(TypedDict, total=False):
    ws: str | None
    subprotocols: list[str] | None
    to: str | list[str] | None
    match: str | None
    timeout: text.Duration | None
    urgency: str


def _is_sandboxed(caller: Agent) -> bool:
    """Whether this command runs in a pid namespace, whose processes all end with it."""
    programs = tuple(filter(None, (hosts.get(name).sandbox_program for name in hosts.MARKERS)))
    with suppress(OSError):
        if os.fsdecode(Path("/proc/1/cmdline").read_bytes()).startswith(programs):
            return True
    has_host = caller.is_session and caller.pid and caller.process
    return bool(has_host) and processes.is_running(caller.pid, caller.process) is None


class Streams(RunningStreams):
    """Starts, lists and stops streams on behalf of one caller."""

    def add(
        self, name: str, command: list[str] | None = None, **options: Unpack[Options]
    ) -> StreamInfo:
        """Mails each line of a command, or each frame of a WebSocket. Returns once it has begun."""
        request = self._request(name, command, is_pipe=False, **options)
        if _is_sandboxed(self._caller):
            raise RefusedError(
                "this sandbox would end the watch when this command ends; run the same command "
                "with --foreground, as a background task"
            )
        return running_streams.info(self._store, watcher.detach(self._store, request))

    def follow(
        self, name: str, command: list[str] | None = None, **options: Unpack[Options]
    ) -> str:
        """Does what `add` does, in this process. Returns why the stream ended."""
        return self._run(self._request(name, command, is_pipe=False, **options))

    def pipe(self, name: str, **options: Unpack[Options]) -> str:
        """Follows standard input."""
        return self._run(self._request(name, None, is_pipe=True, **options))

    def _run(self, request: Request) -> str:
        following = watcher.Watcher(self._store, request)
        following.start()
        return following.run().words

    def _request(
        self,
        name: str,
        command: list[str] | None,
        *,
        is_pipe: bool,
        ws: str | None = None,
        subprotocols: list[str] | None = None,
        to: str | list[str] | None = None,
        match: str | None = None,
        timeout: text.Duration | None = None,
        urgency: str = "high",
    ) -> Request:
        if sum(map(bool, (command, ws, is_pipe))) != 1:
            raise UsageError("say what to watch, with either `-- COMMAND...` or --ws URL")
        if isinstance(command, str) or isinstance(subprotocols, str):
            raise UsageError("give the command, and any subprotocols, as a list of words")
        to = [to] if isinstance(to, str) else to
        if subprotocols and not ws:
            raise UsageError("--protocol goes with --ws; leave it out")
        registry.check_name(name, "watch name")
        storage.check(Draft(body=name, urgency=urgency))
        with self._store.write() as store:
            found = addressing.recipients(store, self._caller, to) if to else [self._caller]
        if gone := [agent.name for agent in found if not registry.is_running(agent)]:
            raise RefusedError(f"{gone[0]} has exited, and a watch ends with it; see `bus list`")
        return Request(
            name=name,
            owner=self._caller.agent_id,
            recipients=[agent.agent_id for agent in found],
            urgency=urgency,
            match=match,
            timeout=None if timeout is None else text.milliseconds(timeout, "timeout"),
            command=command,
            ws=ws,
            subprotocols=subprotocols,
            origin=calling_session.origin(self._store, calling_session.find(self._store)),
        )
