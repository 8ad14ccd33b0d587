"""Starts an agent that speaks the Agent Client Protocol, opens its conversation, and ends it.

The supervisor runs this as the child's host, once each time that it wakes the child.
"""

import asyncio
import os
import signal
import sys
import uuid
from typing import Any

import acp
from pydantic import ValidationError

from bus import hosts, text
from bus.hosts.acp import HOST, conversations
from bus.hosts.acp.turns import Turns
from bus.hosts.calls import words_in
from bus.system import strays

_TIME_TO_START = 55  # Seconds. It is less than the supervisor's, so that the reason is this one's.
_NEEDS_A_LOGIN = acp.RequestError.auth_required().code


async def _open(agent: acp.Agent, turns: Turns) -> str:
    """Returns the agent's id for the conversation, which it continues if there is one."""
    greeting = await agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
    if greeting.protocol_version != acp.PROTOCOL_VERSION:
        raise acp.RequestError(0, f"it speaks version {greeting.protocol_version} of the protocol")
    can = greeting.agent_capabilities or acp.schema.AgentCapabilities()
    can_resume = bool(can.session_capabilities and can.session_capabilities.resume)
    place: dict[str, Any] = {"cwd": os.getcwd(), "mcp_servers": []}
    if conversation := turns.kept.id:
        reopen = agent.resume_session if can_resume else agent.load_session  # The second replays.
        try:
            await reopen(session_id=conversation, **place)
        except acp.RequestError as error:
            if error.code != _NEEDS_A_LOGIN:  # The supervisor then gives the job to a new one.
                conversations.save(turns.session_id, conversations.Conversation())
            raise
        return conversation
    conversation = (await agent.new_session(**place)).session_id
    if can_resume or can.load_session:
        turns.kept.id = conversation
        conversations.save(turns.session_id, turns.kept)
    return conversation


async def _run(turns: Turns, prompt: str, command: tuple[str, ...]) -> None:
    task = asyncio.current_task()
    assert task

    def stop() -> None:
        _end_strays()
        task.cancel()

    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop)
    source = "resume" if turns.kept.id else "startup"
    client: Any = turns
    started = acp.spawn_agent_process(client, *command, env=os.environ, observers=[turns.count])
    async with started as (agent, _):
        try:
            conversation = await asyncio.wait_for(_open(agent, turns), _TIME_TO_START)
        except acp.RequestError as error:
            if not (error.code == _NEEDS_A_LOGIN and source == "resume"):
                raise
            if await turns.first_texts(prompt, source):  # Work that has begun is paused, not lost.
                await turns.fail(error)
        else:
            await turns.run(conversation, await turns.first_texts(prompt, source))


def _end_strays() -> None:
    """Kills the agent's commands that are outside this process group, which is ended for it."""
    names = hosts.MARKERS[HOST.name], HOST.pid_variable
    strays.end({name: os.environ[name] for name in names})


def _in_words(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return f"did not answer in {_TIME_TO_START} s; check that it speaks ACP with these options"
    if isinstance(error, ConnectionError):
        return "exited before it had answered over ACP"
    said = text.line(f"{error} {words_in(getattr(error, 'data', None) or '')}".strip(), 500)
    if getattr(error, "code", None) == _NEEDS_A_LOGIN:
        return f"needs a login ({said}); run it yourself, and log in"
    return f"failed over ACP: {said}"


def main(session_id: str, prompt: str, *command: str) -> None:
    turns = Turns(session_id or str(uuid.uuid4()))
    os.environ |= {hosts.MARKERS[HOST.name]: turns.session_id, HOST.pid_variable: str(os.getpid())}
    try:
        asyncio.run(_run(turns, prompt, command))
    except asyncio.CancelledError:
        sys.exit(128 + signal.SIGTERM)
    except (OSError, ValidationError, acp.RequestError) as error:
        _end_strays()
        sys.exit(f"bus: `{os.path.basename(command[0])}` {_in_words(error)}")
