"""The stdio server: its tools, the channel, and how it ends."""

import os
import signal
import sys
from contextlib import suppress
from importlib.metadata import version
from typing import Any

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from bus.api.whole import Bus
from bus.errors import BusError
from bus.mcp import channel
from bus.mcp.stdout import Stdout
from bus.mcp.tools import INSTRUCTIONS, Tools
from bus.messages import delivery, storage
from bus.system import upgrades

_POLL_INTERVAL = 5.0  # Seconds.
_OUTDATED = "bus was upgraded; `bus mcp` runs the old code until its client starts it again."


def run(bus: Bus, mailbox: str | None, *, as_channel: bool) -> None:
    stdout = Stdout()
    try:
        anyio.run(_run, bus, stdout, mailbox, as_channel)
    except* BrokenPipeError:
        pass
    finally:
        stdout.give_back()


async def _run(bus: Bus, stdout: Stdout, mailbox: str | None, as_channel: bool) -> None:
    # Only the SDK's low-level server can declare an experimental capability.
    tools, is_listening = Tools(bus, stdout), anyio.Event()

    async def list_tools(*_: object) -> types.ListToolsResult:
        is_listening.set()  # Not every version of the protocol has a handshake to wait for.
        return types.ListToolsResult(tools=await tools.listed())

    async def call_tool(_: object, call: types.CallToolRequestParams) -> Any:
        return await tools.call(call.name, call.arguments or {})

    server: Server[Any] = Server(
        "bus",
        version=version("bus-for-agents"),
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    experimental: dict[str, Any] = {channel.CAPABILITY: {}} if as_channel else {}
    options = server.create_initialization_options(experimental_capabilities=experimental)
    async with (
        stdio_server(stdout=stdout) as (incoming, outgoing),
        anyio.create_task_group() as tasks,
    ):
        tasks.start_soon(_exit_on_a_signal, stdout)
        tasks.start_soon(tools.renew_jobs)
        tasks.start_soon(_tell_of_an_upgrade, bus)
        if as_channel:
            tasks.start_soon(channel.push_nudges, bus, mailbox, outgoing, is_listening)
        await server.run(incoming, outgoing, options)
        tasks.cancel_scope.cancel()


async def _tell_of_an_upgrade(bus: Bus) -> None:
    """Says so once. The server cannot start again, since its client's handshake would be lost."""
    upgrade = upgrades.Upgrade(__name__, _remark)
    while not upgrade.is_complete():
        await anyio.sleep(upgrade.shorten(_POLL_INTERVAL))
    _remark(_OUTDATED)
    with suppress(BusError, ImportError):  # After a migration, each tool's error says it instead.
        me = bus.me
        with bus.store.write() as store:
            storage.send_notice(store, me.agent_id, _OUTDATED, lane=delivery.QUIET)


def _remark(words: str) -> None:
    with suppress(OSError):
        print(words, file=sys.stderr, flush=True)


async def _exit_on_a_signal(stdout: Stdout) -> None:
    """Puts back unwritten mail and exits, since the SDK's read of stdin cannot be cancelled."""
    with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:
        await anext(signals)
        stdout.give_back()
        os._exit(0)
