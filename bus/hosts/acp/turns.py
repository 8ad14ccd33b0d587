"""Runs an agent's turns, and relays them as a plugin would. It holds no rule of mail."""

import asyncio
import json
import os
from contextlib import suppress
from typing import Any

import acp
from acp import schema
from acp.connection import StreamDirection, StreamEvent

from bus import text
from bus.hosts import journal, shipped
from bus.hosts.acp import HOST, conversations
from bus.hosts.acp.calls import Call
from bus.hosts.acp.usage import Tally
from bus.hosts.calls import call_in_words, words_in

_KEPT_OUTPUT = 1 << 20  # Characters of a turn's tool results, which may prove that mail was read.
_STATUSES = {-32000: 401, -32003: 429, -32004: 529}  # For the protocol's own codes of error.


def as_failure(error: acp.RequestError) -> dict[str, Any]:
    """Only the cause is passed on: the protocol's heading for any error reads like an outage."""
    details = error.data.get("details") if isinstance(error.data, dict) else error.data
    cause = f"{error}".removeprefix("Internal error").lstrip(": ")
    words = ": ".join(filter(None, [words_in(details or ""), cause]))
    status = error.code if error.code in range(400, 600) else _STATUSES.get(error.code)
    return {"words": words or words_in(error.data or "it gave no reason"), "status": status}


class Turns:
    """The library calls this for the agent's requests. It offers no files and no terminal."""

    def __init__(self, session_id: str) -> None:
        self.session_id, self.kept = session_id, conversations.of(session_id)
        self._journal = journal.path_of(HOST.name, session_id)
        self._tally = Tally(self.kept)
        self._conversation: str | None = None  # Unset while the agent replays it.
        self._is_answered = False
        self._words = self._last_words = self._output = ""
        self._calls: dict[str, Call] = {}
        self._refusals: list[str] = []

    def on_connect(self, agent: acp.Agent) -> None:
        self._agent = agent

    async def first_texts(self, prompt: str, source: str) -> list[str]:
        """Joins the bus, and returns what to tell the agent. That is nothing if no mail waits."""
        at_start = (await self._event("start", source=source)).get("context")
        answer = await self._event("prompt", prompt=prompt, is_typed=True)
        texts = [prompt, at_start, answer.get("context")]
        return [] if answer.get("refusal") else [*filter(None, texts)]

    async def run(self, conversation: str, texts: list[str]) -> None:
        """Runs a turn, and another for as long as there is something to tell."""
        try:
            while texts:
                await self._turn(conversation, texts)
                texts = await self._next_texts()
        except acp.RequestError as error:
            await self.fail(error)

    async def fail(self, error: acp.RequestError) -> None:
        await self._event("failure", error=as_failure(error), tool_output=self._output)

    async def _turn(self, conversation: str, texts: list[str]) -> None:
        self._conversation, self._is_answered, self._calls = conversation, False, {}
        self._tally.start_turn()
        self._note("request", contexts=texts)
        prompt = schema.TextContentBlock(type="text", text="\n\n".join(texts))
        try:
            result = await self._agent.prompt(session_id=conversation, prompt=[prompt])
        finally:
            self._end_words()
        if result.stop_reason == "refusal":  # The agent drops that prompt from the conversation.
            raise acp.RequestError(400, "the model refused to go on")
        if result.stop_reason != "cancelled":
            self._note_answer()

    async def _next_texts(self) -> list[str]:
        if self._refusals or self.kept.cost_usd is None:
            # As a subagent's, this brings no mail. It marks warnings as heard, and tests the caps.
            await self._event("tools", subagent_id="turn")
        if refusals := self._refusals:
            self._refusals = []
            return refusals
        ending = {"last_assistant_message": self._last_words, "tool_output": self._output}
        context, self._output = (await self._event("stop", **ending)).get("context"), ""
        return [context] if context else []

    def count(self, event: StreamEvent) -> None:
        """Notes what a message says was spent. A subagent's session has totals of its own."""
        params = event.message.get("params")
        about = params.get("sessionId") if isinstance(params, dict) else None
        is_own = about in (None, self._conversation or self.kept.id)
        if event.direction is StreamDirection.INCOMING and is_own:
            before = dict(vars(self.kept))
            if spent := self._tally.read(event.message):
                self._note("spent", **spent)
            if vars(self.kept) != before:
                conversations.save(self.session_id, self.kept)

    async def session_update(self, session_id: str, update: Any, **_: Any) -> None:
        if session_id != self._conversation:
            return
        if isinstance(update, schema.AgentMessageChunk):
            self._words += getattr(update.content, "text", "")
        elif isinstance(update, schema.ToolCallStart | schema.ToolCallProgress):
            self._note_answer()
            self._end_words()
            call = self._learn(update)
            if update.status in ("completed", "failed"):
                self._note("words", calls=[(call.kind, call.shown())])
                # An agent that shows a command's terminal breaks its long lines.
                results = self._output, call.result, call.result.replace("\n", "")
                self._output = "\n".join(results)[-_KEPT_OUTPUT:]

    async def request_permission(
        self,
        session_id: str,
        tool_call: schema.ToolCallUpdate,
        options: list[schema.PermissionOption],
        **_: Any,
    ) -> schema.RequestPermissionResponse:
        self._note_answer()
        self._end_words()
        call = self._learn(tool_call)
        first = {option.kind: option for option in reversed(options)}
        choice = first.get("allow_once") or first.get("allow_always")
        answer = await self._ask(call, choice) if choice else {}
        if not answer.get("allows"):
            choice = first.get("reject_once")
            if await self._refuse(call, answer.get("refusal")):
                choice = None
        return schema.RequestPermissionResponse(
            outcome=schema.AllowedOutcome(outcome="selected", option_id=choice.option_id)
            if choice
            else schema.DeniedOutcome(outcome="cancelled")
        )

    async def _ask(self, call: Call, choice: schema.PermissionOption) -> dict[str, Any]:
        """Returns `allows`, or else any `refusal`. Only the person allows more than one call."""
        is_once = choice.kind == "allow_once"
        if is_once and call.is_a_mail_command(os.getcwd()):
            return {"allows": True}
        warnings = [(await self._event("edit", path=p)).get("refusal") for p in call.edited_paths]
        if any(warnings):
            return {"refusal": "\n".join(filter(None, warnings))}
        shown = call.shown() | ({} if is_once else {"Approving chooses": choice.name})
        answer = await self._event("dialog", tool_name=call.kind, tool_input=shown)
        if not answer.get("allows"):
            self._note("denied", calls=[(call.kind, call.shown())])
        return answer

    async def _refuse(self, call: Call, why: str | None) -> bool:
        """Keeps the reason for the next prompt, since an answer has no room for one.

        Returns whether it has cancelled the turn, so that the model hears before it goes on.
        """
        call.learn({"status": "failed"})
        if why:
            named = text.line(call_in_words(call.kind, call.shown()), 200)
            self._refusals.append(f"[bus] Your call {named} did not run. {why}")
        may_cancel = self._refusals and all(other.has_ended for other in self._calls.values())
        if may_cancel:
            await self._agent.cancel(session_id=f"{self._conversation}")
        return bool(may_cancel)

    async def create_terminal(self, **_: Any) -> None:
        """The library would answer as if it had worked."""
        raise acp.RequestError.method_not_found("terminal/create")

    def _learn(self, update: Any) -> Call:
        call = self._calls.setdefault(update.tool_call_id, Call())
        call.learn(update.model_dump(exclude_none=True))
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
        event: dict[str, object]
        event = {"hook_event_name": kind, "session_id": self.session_id, "pid": os.getpid()}
        event |= fields
        handler = await asyncio.create_subprocess_exec(
            *shipped.resident(HOST.name, "once"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
        )
        line = json.dumps({"id": 0, "event": event}).encode() + b"\n"
        try:
            said, _ = await handler.communicate(line)
        except asyncio.CancelledError:  # The agent has taken its request back, or has gone.
            with suppress(ProcessLookupError):
                handler.terminate()
            await handler.wait()
            raise
        return dict(json.loads(said or "{}"))
