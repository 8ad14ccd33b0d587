"""Decides whether the model saw a delivery. That a hook printed it does not prove so."""

from __future__ import annotations

import os
import time

from bus import text
from bus.agents.model import HUMAN
from bus.drain import failed_turns, session_settings
from bus.fast import json
from bus.messages import children, receive, states, storage, tries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.agents.model import Agent
    from bus.hosts.base import Host
    from bus.hosts.events import HookEvent
    from bus.messages.model import Message
    from bus.store.database import Store

_TRANSCRIPT_LAG = 0.5  # Seconds. The host writes a row about 0.1 s after the request that holds it.
_IN_FLIGHT = 2000


class Confirmation:
    """Sorts deliveries into seen and unseen. Make it before taking the write lock: it may wait."""

    def __init__(self, store: Store, host: Host, event: HookEvent, agent: Agent) -> None:
        self._store, self._host, self._event, self._agent = store, host, event, agent
        self._findings: dict[str | None, str | None] = {}
        self._seen: list[Message] = []
        self._unseen: list[Message] = []
        self._shelved: list[Message] = []
        for message in receive.unconfirmed(store, agent):
            verdict = self._was_seen(message)
            if verdict is not None:
                (self._seen if verdict else self._unseen).append(message)
        self._noise = event.noise if event.kind == "tools" else ""  # It keeps mail waiting.
        if any(message.via == "hook" for message in self._unseen):
            self._noise = event.noise or host.noise()

    def record(self, agent: Agent) -> None:
        store = self._store
        for message in self._shelved:
            states.await_next_turn(store, message.id)
        if self._seen:
            receive.confirm(store, agent, receive.still_held(store, self._seen))
        why, fix = f"there was no sign that {agent.name} saw it", None
        if self._noise:
            cause = (
                f"the shell that runs {self._host.title}'s hooks prints "
                f"{text.line(self._noise, 60)!r} as it starts, which spoils their output"
            )
            why += f": {cause}"
            fix = (
                "Make the shell's start-up file (~/.zshenv, ~/.bashrc or $BASH_ENV) print only "
                "when the shell is interactive."
            )
            words = f"Mail for {agent.name} is held up: {cause}. {fix}"
            storage.send_notice(store, HUMAN, words, once=f"noise {agent.agent_id}")
        for message in receive.still_held(store, self._unseen) if self._unseen else ():
            self._take_back(agent, message, why, fix)

    def _take_back(self, agent: Agent, message: Message, why: str, fix: str | None) -> None:
        """An outage, or a person who has stopped the turn, costs a delivery nothing."""
        store, failure = self._store, self._event.failure
        if not failure and agent.activity != "idle":
            failure = self._host.transcript.silent_failure(agent)
        if failure and failure.kind == "request":
            children.update(store, message.id, error=text.line(failure.words, 500))
            tries.put_back(store, message, failed_turns.describe(agent, failure), fix)
        elif failure or agent.limited_since:
            failed_turns.deliver_again(store, agent, message)
        elif message.is_job and self._is_redirected() and not self._noise:
            states.assign(store, message.id, agent)  # This prompt brings it again.
        else:
            tries.put_back(store, message, why, fix)

    def _is_redirected(self) -> bool:
        """Whether a person has stopped the last turn, and typed this prompt in its place."""
        agent, event = self._agent, self._event
        is_new_turn = event.kind == "prompt" and (event.turn is None or event.turn != agent.turn)
        was_stopped = is_new_turn and agent.activity != "idle"
        return was_stopped and session_settings.is_from_its_user(agent, event)

    def _was_seen(self, message: Message) -> bool | None:
        """Whether the model has seen the message, or None if it is too early to say."""
        event = self._event
        model_has_spoken = event.kind in ("tools", "stop")
        is_in_flight = self._store.now - (message.claimed_at or 0) < _IN_FLIGHT
        has_siblings = event.kind == "tools" and self._host.hooks_each_call
        if message.via == "printing":  # Unless it still runs, that hook was killed or cut off.
            return None if has_siblings and is_in_flight else False
        if message.via == "shell":
            return self._was_in_a_result(message, has_siblings=has_siblings)
        if message.token not in self._findings:
            waits = (model_has_spoken and not has_siblings) or event.kind == "failure"
            self._findings[message.token] = self._check_transcript(message, wait=waits)
        finding = self._findings[message.token]
        if finding in ("answered", "missed"):
            return finding == "answered"
        if model_has_spoken:
            if finding == "absent" and os.path.exists(event.transcript or ""):
                # It may be behind. But it is searched by time, and never tells if the date fell.
                return None if self._store.now >= (message.claimed_at or 0) else False
            # After a call beside the one that brought the mail, the model has not been asked yet.
            return None if finding == "present" and has_siblings else True
        has_failed = event.kind == "failure" or self._agent.limited_since
        if has_failed and finding == "present":  # The next request will hold it.
            self._shelved += [] if message.is_job else [message]
            return message.is_job or None
        # A host may drop a request that was stopped before its model spoke, and the job with it.
        if event.kind != "prompt" or (message.is_job and self._is_redirected()):
            return False
        if receive.has_lease_expired(self._store, message):
            # Its user stopped the turn. The model has the mail, and nobody wants it woken again.
            was_stopped = finding == "present" and self._agent.activity != "idle"
            if not was_stopped or message.is_job:
                return was_stopped
            self._shelved.append(message)
            return None
        # Several notifications can share one request, each running this hook on the way.
        return None if finding == "present" or (is_in_flight and not event.is_typed) else False

    def _was_in_a_result(self, message: Message, *, has_siblings: bool) -> bool | None:
        """Whether mail that a command printed reached the model whole, in a tool's result."""
        event, token, since = self._event, f"{message.token}", message.claimed_at or 0
        output = event.tool_output
        if (rows := self._host.transcript.conversation(event, since)) is not None:
            if token in output and not _shows(output, message):
                return False
            # The host may cut a result after its hook has seen it, and only then records it.
            output = "\n".join(words for kind, words in rows if kind == "input")
        if token not in output:
            if has_siblings:
                return None  # A later hook may yet find it.
            if event.kind == "prompt" and event.turn and event.turn == self._agent.turn:
                return None  # Typed while the call runs, so its result is still to come.
        return _shows(output, message) or _shows(
            self._host.transcript.users_output(event, since), message
        )

    def _check_transcript(self, message: Message, *, wait: bool) -> str | None:
        printed_at, give_up = message.claimed_at or 0, time.monotonic() + _TRANSCRIPT_LAG
        # From an earlier turn, what is present now may yet be dropped by this turn's first row.
        is_this_turn = printed_at >= self._agent.activity_at
        while True:
            finding = self._host.transcript.check(
                self._event, f"<bus-mail {message.token}>", printed_at
            )
            is_unsure = finding == "absent" or (finding == "present" and not is_this_turn)
            if not (wait and is_unsure and time.monotonic() < give_up):
                return finding
            time.sleep(0.02)


def _shows(output: str, message: Message) -> bool:
    """The output holds this claim's token and the whole body, as JSON or as text."""
    if f"{message.token}" not in output:
        return False
    pieces = text.visible(message.body).replace("\t", "\n").split("\n")  # Tabs become spaces.
    as_text = all(piece.strip() in output for piece in pieces)
    return json.dumps(message.body) in output or as_text
