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
from bus.hosts.acp.turns import Turns, as_failure
from bus.hosts.calls import words_in
from bus.hosts.failures import of_error
from bus.system import strays

_TIME_TO_START = 55  # Seconds. It is less than the supervisor's, so that the reason is this one's.
_TIME_TO_EXIT = 5  # Seconds. The library kills the agent after 4.
_NEEDS_A_LOGIN = acp.RequestError.auth_required().code


class _LostError(Exception):
    """The agent cannot open the conversation. The supervisor then gives the job to a new one."""


def _will_pass(error: acp.RequestError) -> bool:
    failure = as_failure(error)
    return of_error(failure["words"], status=failure["status"]).kind in ("outage", "account")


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
            if not _will_pass(error):
                await agent.new_session(**place)  # If this fails too, the conversation is not why.
                conversations.save(turns.session_id, conversations.Conversation())
                raise _LostError(error) from None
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

    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGTERM, stop)
    source = "resume" if turns.kept.id else "startup"
    client: Any = turns
    started = acp.spawn_agent_process(client, *command, env=os.environ, observers=[turns.count])
    async with started as (agent, _):
        try:
            conversation = await asyncio.wait_for(_open(agent, turns), _TIME_TO_START)
        except _LostError as lost:
            raise lost.args[0] from None
        except acp.RequestError as error:
            needs_a_first_login = error.code == _NEEDS_A_LOGIN and source != "resume"
            if needs_a_first_login or not (source == "resume" or _will_pass(error)):
                raise
            if await turns.first_texts(prompt, source):  # The job is paused, not lost.
                await turns.fail(error)
        else:
            await turns.run(conversation, await turns.first_texts(prompt, source))
        finally:  # The library waits for every process that holds the agent's output.
            loop.call_later(_TIME_TO_EXIT, _end_strays)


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
    sys.stdout.flush()
    os._exit(0)  # The job waits for this process, whose teardown would take a fifth of a second.
