"""One process for each session, held by its host's plugin, that spares each event a new Python.

It answers hook events with the command hook's handlers, runs the typed tools, and is the session's
wake monitor, which keeps its own read-only connection. It is asked over its own pipes, never
through the state folder. Each line is JSON:

    in   {"id", "event"}                    out  {"id", "context", "notice", "refusal", "isFlagged"}
    in   {"id", "tool", "input", "call"}    out  {"id", "result"} or {"id", "error"}
    in   {"id", "note"}                     out  {"id"}
    in   {"id", "role"}, or {"id"} alone    out  {"id"}

While bus is being upgraded it answers {"id", "declined"}, and the mod asks a new process.
Any other line is logged. If it has an id, it is answered {"id", "error"}.

Lines with no id are those of `bus.wake.methods.ModFeed`.
"""

from __future__ import annotations

import gc
import os
import sys

from bus import hosts, sessions
from bus.api import tools
from bus.api.whole import Bus
from bus.drain import LOCK_TIMEOUT, handlers
from bus.errors import BusError, RefusedError, UsageError, for_the_log
from bus.fast import json
from bus.hosts import calling_session
from bus.hosts.events import Process
from bus.store import error_log
from bus.store.database import Store, locate
from bus.system import clock, folders, upgrades
from bus.wake import methods, monitor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import UnionType
    from typing import Any

_FIELDS: dict[str, type | UnionType] = {
    **dict.fromkeys(("event", "note", "input"), dict),
    **dict.fromkeys(("call", "replyTool", "role"), str | None),
    "tool": str,
}


class Resident:
    def __init__(self, host_name: str) -> None:
        self._host, self._host_pid = hosts.get(host_name), os.getppid()
        self._process = Process(
            env=dict(os.environ), cwd=folders.current(), pid=os.getpid(), host_pid=self._host_pid
        )
        # It outlasts /clear and /resume, so it must know its session by process alone.
        os.environ.pop(hosts.MARKERS[host_name], None)
        self._store: Store | None = None
        self._bus: Bus | None = None
        self._caller: str | None = None
        self._monitor: monitor.Monitor | None = None
        self._may_wake = False

    def run(self, role: str) -> None:
        """`role` is mod or display. As `batch` it wakes only a host that takes more prompts."""
        self._may_wake = role != "batch" or self._host.takes_prompts(self._host_pid)
        self._monitor = monitor.Monitor(
            self._method(role),
            lambda store: sessions.of_process(store, self._host_pid),
            lambda: os.getppid() == self._host_pid,
            on_input=self.serve,
            host_pid=self._host_pid,
        )
        self._monitor.run()

    def _method(self, role: str) -> methods.WakeMethod:
        return methods.ModFeed() if self._may_wake and role != "display" else methods.ModDisplay()

    def serve(self) -> bool:
        """Answers the requests that have come. Returns False if no more can come."""
        data = bytearray(piece := os.read(0, 1 << 16))
        while piece and not piece.endswith(b"\n"):
            data += (piece := os.read(0, 1 << 20))
        for line in data.split(b"\n")[:-1]:
            request: dict[str, Any] = {}
            try:
                request = _parsed(line)
                self._dispatch(request)
            except BrokenPipeError:
                raise
            except Exception as error:
                error_log.write_error(locate(), "resident", error)
                if request:
                    _answer(request, error=f"bus: {for_the_log(error)}")
        return bool(piece)

    def _dispatch(self, request: dict[str, Any]) -> None:
        for field, kind in _FIELDS.items():
            if field in request and not isinstance(request[field], kind):
                raise UsageError(f"a request's `{field}` has the wrong type")
        if self._monitor and request.keys() & {"event", "tool"} and upgrades.has_begun():
            _answer(request, declined=True)
        elif "event" in request:
            self._on_event(request)
        elif "tool" in request:
            self._on_tool(request)
        elif "note" in request:
            self._on_note(request)
        else:
            self._on_role(request)

    def _open_store(self) -> Store:
        self._store = self._store or Store(timeout=LOCK_TIMEOUT)
        self._store.now = clock.now()  # Or a frame would tell ages as of the last request.
        return self._store

    def _on_event(self, request: dict[str, Any]) -> None:
        has_answered = False
        try:
            event = self._host.event(request["event"], self._process)
            event.is_relayed, event.reply_tool = True, request.get("replyTool")
            if handlers.concerns_us(event):
                hook = handlers.Hook(self._open_store(), self._host, event)
                hook.start_listening = self._monitor.listen if self._monitor else None
                reply, agent = hook.run(), getattr(hook, "agent", None)
                is_flagged = agent and hook.store.signals.is_raised(agent.flag)
                _answer(request, **reply.as_json(), isFlagged=is_flagged)
                has_answered = True
                hook.printed()
        except BrokenPipeError:
            raise
        except Exception as error:  # As in a command hook, the session goes on without its mail.
            name = request["event"].get("hook_event_name")
            error_log.write_error(locate(), f"{name} hook", error)
        if not has_answered:
            _answer(request)

    def _on_note(self, request: dict[str, Any]) -> None:
        try:
            self._host.take_note(request["note"])
        except Exception as error:
            error_log.write_error(locate(), f"{self._host.name} note", error)
        _answer(request)

    def _on_tool(self, request: dict[str, Any]) -> None:
        try:
            result = tools.call(
                self._own_bus(), request["tool"], request["input"], request.get("call")
            )
        except Exception as error:
            if not isinstance(error, BusError):
                error_log.write_error(locate(), f"{request['tool']} tool", error)
            _answer(request, error=f"bus: {for_the_log(error)}")
        else:
            _answer(request, result=json.dumps(result))

    def _own_bus(self) -> Bus:
        with self._open_store().read() as store:
            agent = sessions.of_process(store, self._host_pid)
            if hosts.is_driven(self._host.name, os.environ):
                agent = calling_session.find(store)
        if agent is None:
            raise RefusedError(
                "this session is not on the bus", "ask your user to run `bus doctor`"
            )
        if self._bus is None or self._caller != agent.agent_id:
            self._bus, self._caller = Bus._sharing(store, agent.agent_id), agent.agent_id
        return self._bus

    def _on_role(self, request: dict[str, Any]) -> None:
        if self._monitor and (role := request.get("role")):
            self._monitor.change_method(self._method(role))
            if self._may_wake:
                sys.orig_argv[-1] = role  # For when it starts again, after an upgrade.
        _answer(request)


def _parsed(line: bytearray) -> dict[str, Any]:
    """Refuses a line that cannot be answered. It is not quoted, since it may hold a prompt."""
    try:
        request = json.loads(line.decode(errors="replace"))
    except (ValueError, RecursionError):
        request = None
    if not (isinstance(request, dict) and isinstance(request.get("id"), int | str)):
        raise UsageError("it was sent a line that is not a JSON object with an id")
    return request


def _answer(request: dict[str, Any], **fields: object) -> None:
    methods.say(json.dumps({"id": request["id"], **fields}))


def main(host_name: str, role: str) -> None:
    """As `once`, it answers what it is given and exits: that is for when the resident has died."""
    resident = Resident(host_name)
    gc.freeze()
    try:
        while role == "once" and resident.serve():
            pass
        if role != "once":
            resident.run(role)
    except BrokenPipeError:
        pass
