"""Runs one turn of an agent over the Agent Client Protocol, and relays it as a plugin would.

The supervisor starts this as the child's host, once for each turn. It holds no rule of mail.
"""

import asyncio
import json
import os
import sys
import tempfile
import uuid
from pathlib import Path
from typing import Any

import acp
from acp import schema

from bus import hosts
from bus.hosts import journal, shipped
from bus.hosts.acp import HOST, mail_commands
from bus.hosts.base import words_in
from bus.system import processes

_LONGEST_LINE = 64 << 20  # Bytes of one message from the agent.
_KEPT_OUTPUT = 1 << 20  # Characters of a turn's tool results, which may prove that mail was read.


class Client:
    """Answers the agent's requests, and writes what it does in the session's journal."""

    def __init__(self, session_id: str) -> None:
        self._session_id = session_id
        self._journal = journal.path_of(HOST.name, session_id)
        self._is_in_turn = self._is_answered = False  # A conversation is replayed as it loads.
        self._words = self._last_words = self._output = ""
        self._calls: dict[str, dict[str, Any]] = {}
        self._cost = 0.0

    async def run(self, agent: acp.Agent, prompt: str, conversation: str | None) -> None:
        """Runs the prompt, and then a turn for any mail that has come meanwhile."""
        can = (await agent.initialize(protocol_version=acp.PROTOCOL_VERSION)).agent_capabilities
        place: dict[str, Any] = {"cwd": os.getcwd(), "mcp_servers": []}
        source = "resume" if conversation else "startup"
        if conversation:
            await agent.load_session(session_id=conversation, **place)
        else:
            conversation = (await agent.new_session(**place)).session_id
        kept = {"conversation": conversation} if can and can.load_session else {}
        at_start = (await self._event("start", source=source)).get("context")
        answer = await self._event("prompt", prompt=prompt, is_typed=True)
        texts = [] if answer.get("refusal") else [prompt, at_start, answer.get("context")]
        while contexts := [*filter(None, texts)]:
            try:
                await self._turn(agent, conversation, contexts)
            except acp.RequestError as error:
                words = f"{error} {words_in(error.data or '')}".strip()
                await self._event("failure", error={"words": words})
                break
            finally:
                self._note("spent", **kept)
            await self._event("tools", subagent_id="count")  # A cap is checked here.
            ending = {"last_assistant_message": self._last_words, "tool_output": self._output}
            texts = [(await self._event("stop", **ending)).get("context")]

    async def _turn(self, agent: acp.Agent, conversation: str, texts: list[str]) -> None:
        self._is_in_turn, self._is_answered, self._output = True, False, ""
        self._note("request", contexts=texts)
        result = await agent.prompt(
            session_id=conversation,
            prompt=[schema.TextContentBlock(type="text", text="\n\n".join(texts))],
        )
        self._end_words()
        if result.stop_reason == "end_turn":
            self._note_answer()
        self._note("spent", tokens=_tokens(result.model_dump(by_alias=True)))

    async def session_update(self, session_id: str, update: Any, **_: Any) -> None:
        if isinstance(update, schema.UsageUpdate) and update.cost and update.cost.currency == "USD":
            if self._is_in_turn:
                self._note("spent", cost_usd=max(0, update.cost.amount - self._cost))
            self._cost = update.cost.amount  # It is a running total.
        elif not self._is_in_turn:
            return
        elif isinstance(update, schema.AgentMessageChunk):
            self._words += getattr(update.content, "text", "")
        elif isinstance(update, schema.ToolCallStart | schema.ToolCallProgress):
            self._note_answer()
            self._end_words()
            call = self._learn(update)
            if update.status in ("completed", "failed"):
                self._note("words", calls=[_as_call(call)])
                result = words_in([call.get("content", ""), call.get("raw_output", "")])
                self._output = f"{self._output}\n{result}"[-_KEPT_OUTPUT:]

    async def request_permission(
        self,
        session_id: str,
        tool_call: schema.ToolCallUpdate,
        options: list[schema.PermissionOption],
        **_: Any,
    ) -> schema.RequestPermissionResponse:
        self._note_answer()
        call = self._learn(tool_call)
        tool, arguments = _as_call(call)
        command = arguments.get("command") if call.get("kind") == "execute" else None
        allows = isinstance(command, str) and mail_commands.is_one(command)
        if not allows:
            answer = await self._event("dialog", tool_name=tool, tool_input=arguments)
            if not (allows := bool(answer.get("allows"))):
                self._note("denied", calls=[(tool, arguments)])
        for option in options:
            if option.kind == ("allow_once" if allows else "reject_once"):
                chosen = schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
                return schema.RequestPermissionResponse(outcome=chosen)
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))

    async def ext_notification(self, method: str, params: dict[str, Any]) -> None:
        """Ignores what an agent adds to the protocol."""

    def _learn(self, update: Any) -> dict[str, Any]:
        """Returns all that is known of a call. Each update has only what has changed."""
        call = self._calls.setdefault(update.tool_call_id, {})
        call |= update.model_dump(exclude_none=True)
        return call

    def _note(self, kind: str, **fields: object) -> None:
        journal.add(self._journal, {"type": kind, **fields})

    def _note_answer(self) -> None:
        if not self._is_answered:
            self._note("answer")
        self._is_answered = True

    def _end_words(self) -> None:
        if self._words:
            self._note("words", words=self._words)
            self._last_words, self._words = self._words, ""

    async def _event(self, kind: str, **fields: object) -> dict[str, Any]:
        """Has an event handled in a process of its own, since a dialog's may wait for long."""
        event = {"hook_event_name": kind, "session_id": self._session_id, **fields}
        handler = await asyncio.create_subprocess_exec(
            *processes.calling("bus.resident:main", HOST.name, "once"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
        )
        said, _ = await handler.communicate(json.dumps({"id": 0, "event": event}).encode() + b"\n")
        return dict(json.loads(said or "{}"))


def _as_call(call: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Returns a call's tool and arguments or, if the agent gives none, all that it shows of it."""
    given = call.get("raw_input")
    shown = {name: call[name] for name in ("title", "locations", "content") if call.get(name)}
    return call.get("kind", "tool"), given if isinstance(given, dict) and given else shown


def _tokens(found: object) -> int:
    """Returns the tokens of a turn. The protocol has no field for them, so agents add their own."""
    if not isinstance(found, dict):
        return 0
    counts = {name.replace("_", "").lower(): n for name, n in found.items() if type(n) is int}
    own = counts.get("totaltokens") or counts.get("inputtokens", 0) + counts.get("outputtokens", 0)
    return own or next(filter(None, map(_tokens, found.values())), 0)


async def _run(session_id: str, prompt: str, command: tuple[str, ...]) -> None:
    conversation = HOST.conversation_of(session_id) if session_id else None
    session_id = session_id or str(uuid.uuid4())
    os.environ[hosts.MARKERS[HOST.name]] = session_id
    os.environ[f"{HOST.pid_variable}"] = str(os.getpid())
    client: Any = Client(session_id)  # It offers no files and no terminal.
    with tempfile.TemporaryDirectory(prefix="bus-") as folder:
        Path(folder, "bus").write_text(shipped.filled("plugin/bin/bus"), encoding="utf-8")
        Path(folder, "bus").chmod(0o700)
        env = os.environ | {"PATH": os.pathsep.join([*os.get_exec_path(), folder])}
        async with acp.spawn_agent_process(
            client, *command, env=env, transport_kwargs={"limit": _LONGEST_LINE}
        ) as (agent, _):
            await client.run(agent, prompt, conversation)


def main(session_id: str, prompt: str, *command: str) -> None:
    try:
        asyncio.run(_run(session_id, prompt, command))
    except (OSError, acp.RequestError) as error:
        sys.exit(f"`{command[0]}` failed over ACP: {error} {getattr(error, 'data', None) or ''}")
