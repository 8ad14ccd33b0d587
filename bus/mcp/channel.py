"""Pushes nudges to Claude Code as channel events. A wake monitor decides when."""

import sys
from typing import Any

import anyio
from anyio.streams.text import TextReceiveStream
from mcp import types
from mcp.shared.message import SessionMessage

from bus import settings
from bus.api.whole import Bus
from bus.errors import BusError
from bus.messages import delivery, receive
from bus.system import processes
from bus.wake import budget

CAPABILITY = "claude/channel"
_MARK = {"bus": "nudge"}  # The hooks know an event by this, whatever the server has been named.


async def push_nudges(
    bus: Bus, mailbox: str | None, outgoing: Any, is_listening: anyio.Event
) -> None:
    """Runs a wake monitor for the mailbox, or else this server's session, and relays its lines."""
    await is_listening.wait()
    # A script's mailbox has no hooks to arm it or to count its turns.
    is_script = bool(mailbox) and not bus.me.is_session
    if is_script:
        _adopt_the_users_budget(bus)
    command = processes.calling("bus.wake.monitor:main", "monitor" if is_script else "channel")
    command += [bus.me.agent_id] if mailbox else []
    async with await anyio.open_process(command, stderr=None) as monitor:
        assert monitor.stdout
        async for line in TextReceiveStream(monitor.stdout):  # It writes each line whole.
            if is_script:
                _spend_a_turn(bus)
            nudge = types.JSONRPCNotification(
                jsonrpc="2.0",
                method=f"notifications/{CAPABILITY}",
                params={"content": line.strip(), "meta": _MARK},
            )
            await outgoing.send(SessionMessage(nudge))


def _adopt_the_users_budget(bus: Bus) -> None:
    try:
        chosen = settings.load()
    except BusError as error:  # The limits stay as they were, as a session's would.
        print(f"bus: {error}", file=sys.stderr)
        return
    with bus.store.write() as store:
        budget.adopt(store, bus.me, chosen)


def _spend_a_turn(bus: Bus) -> None:
    with bus.store.write() as store:
        me = bus.me
        is_work = bool(receive.unread_ids(store, me.agent_id, among=delivery.WORK))
        budget.spend(store, me, on_work=is_work)
