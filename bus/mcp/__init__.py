"""`bus mcp`: the bus as MCP tools, for clients that have no hooks or shell."""

import os

from bus import hosts
from bus.api.whole import Bus
from bus.errors import BusError, UsageError


def serve(name: str | None, *, as_channel: bool = False) -> None:
    """Serves until the client has gone. With no name, acts as the session that started it."""
    mailbox = _mailbox(name)
    with Bus(me=mailbox) as bus:
        bus.counts_as_asking = True
        if mailbox and bus.me.kind == "human":
            raise UsageError("an MCP client cannot speak as the person; use `bus mcp --name NAME`")
        try:
            from bus.mcp import server
        except ImportError as error:
            raise BusError(
                f"`bus mcp` needs the MCP SDK ({error.msg}); "
                "in bus's clone, run `uv tool install '.[acp,link,mcp]'`"
            ) from None
        server.run(bus, mailbox, as_channel=as_channel)


def _mailbox(name: str | None) -> str | None:
    if name:
        with Bus() as bus:
            return bus.register(name, script=True).agent_id
    mailbox = os.environ.get("BUS_AGENT_ID") or None
    if not mailbox and not hosts.here():  # The client would speak as the person.
        raise UsageError("say whose mail this is, as in `bus mcp --name desktop`")
    return mailbox
