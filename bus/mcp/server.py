"""The stdio server: who it speaks for, its tools, and the channel."""

import os
import sys
from importlib.metadata import version
from typing import Any

import anyio
from anyio.streams.text import TextReceiveStream
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage

from bus import hosts
from bus.api import Bus
from bus.errors import UsageError
from bus.mcp.handover import Handover
from bus.mcp.tools import INSTRUCTIONS, Tools

_MONITOR = "import sys; from bus.wake.monitor import main; main('channel', *sys.argv[1:])"


def serve(name: str | None, *, channel: bool = False) -> None:
    """Returns when the client has gone. With no name, speaks for the session that started it."""
    if name:
        with Bus() as bus:
            mailbox: str | None = bus.register(name, script=True).agent_id
    elif not (mailbox := os.environ.get("BUS_AGENT_ID")) and not hosts.here():
        # The client would speak as the person.
        raise UsageError("say whose mail this is, as in `bus mcp --name desktop`")
    handover = Handover()
    with Bus(me=mailbox) as bus:
        try:
            anyio.run(_run, Tools(bus, handover), handover, mailbox, channel)
        except* BrokenPipeError:
            pass
        finally:
            handover.give_back()


async def _run(tools: Tools, stdout: Handover, mailbox: str | None, channel: bool) -> None:
    # Only the SDK's low-level server can declare an experimental capability.
    registry, is_listening = tools.registry(), anyio.Event()

    async def list_tools(*_: object) -> types.ListToolsResult:
        is_listening.set()  # Not every version of the protocol has a handshake to wait for.
        return types.ListToolsResult(tools=await registry.list_tools())

    async def call_tool(_: object, call: types.CallToolRequestParams) -> Any:
        try:
            return await registry.call_tool(call.name, call.arguments or {})
        except ToolError as error:
            words = types.TextContent(type="text", text=str(error))
            return types.CallToolResult(content=[words], is_error=True)

    server: Server[Any] = Server(
        "bus",
        version=version("bus-for-agents"),
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    experimental: dict[str, Any] = {"claude/channel": {}} if channel else {}
    options = server.create_initialization_options(experimental_capabilities=experimental)
    async with (
        stdio_server(stdout=stdout) as (incoming, outgoing),
        anyio.create_task_group() as tasks,
    ):
        if channel:
            tasks.start_soon(_push_nudges, outgoing, is_listening, mailbox)
        await server.run(incoming, outgoing, options)
        tasks.cancel_scope.cancel()


async def _push_nudges(outgoing: Any, is_listening: anyio.Event, mailbox: str | None) -> None:
    """Passes on the lines of an ordinary monitor, which decides what is due and takes nothing."""
    await is_listening.wait()
    command = [sys.executable, "-I", "-c", _MONITOR, *filter(None, [mailbox])]
    async with await anyio.open_process(command, stderr=None) as monitor:
        assert monitor.stdout
        async for line in TextReceiveStream(monitor.stdout):  # It writes each line whole.
            nudge = types.JSONRPCNotification(
                jsonrpc="2.0",
                method="notifications/claude/channel",
                params={"content": line.strip()},
            )
            await outgoing.send(SessionMessage(nudge))
