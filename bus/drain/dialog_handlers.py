"""What a hook does when its agent stops at a dialog."""

from __future__ import annotations

from bus.agents import registry
from bus.drain import blocked, recording
from bus.hosts.events import HookReply
from bus.messages import dialog_notices, receive, storage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.agents.model import Agent
    from bus.hosts.base import Host
    from bus.hosts.events import HookEvent
    from bus.messages.model import Message
    from bus.store.database import Store


class DialogHook:
    def __init__(
        self, store: Store, host: Host, event: HookEvent, agent: Agent, is_headless: bool
    ) -> None:
        self.store, self.host, self.event, self.agent = store, host, event, agent
        self._is_headless = is_headless
        self.job: Message | None = None
        """The agent's job, if the dialog can be answered from elsewhere."""

    def on_dialog(self) -> HookReply:
        store, agent, event = self.store, self.agent, self.event
        if number := receive.a_held_job(store, agent):
            job = storage.get(store, number)
            if event.is_question:
                if passed_on := blocked.pass_on_question(store, agent, job, event.call or ""):
                    return passed_on
            elif self.host.takes_answers(is_headless=self._is_headless):
                self.job = job
        if agent.activity != "idle" or not event.in_subagent:
            self._mark_blocked()
        return HookReply()

    def on_unanswered_dialog(self) -> HookReply:
        store, agent = self.store, self.agent
        answer = self.on_dialog() if agent.activity != "idle" and self.event.call else HookReply()
        if (
            agent.activity == "busy"
            and not answer.refusal
            and self.host.is_at_dialog(agent) is not False
        ):
            self._mark_blocked()
        job, call = receive.a_held_job(store, agent), self.event.call
        if job and agent.activity == "idle" and self.host.is_at_dialog(agent):
            self._mark_blocked()
            call = call or f"It is a subagent's; `bus peek {agent.name} --screen` shows it."
        if job and agent.activity == "blocked" and not self.job:
            call = call or self.host.transcript.last_call(self.event)
            blocked.report_once(store, agent, storage.get(store, job), call)
        return answer

    def wait_for_answer(self, job: Message) -> HookReply:
        """Waits for an answer from elsewhere. Call it outside a transaction."""
        store, agent, is_still_open = self.store, self.agent, False
        is_pooled = bool(recording.as_child(agent, self.event).get("is_pooled"))
        try:
            answer = blocked.wait_for_answer(
                store, self.host, self.event, agent, job, is_pooled=is_pooled
            )
            # Its job has ended, and the dialog is now its user's alone.
            is_still_open = answer == HookReply() and bool(self.host.is_at_dialog(agent))
        finally:
            with store.write(durable=False):
                self.agent = agent = registry.get(store, agent.agent_id)
                dialog_notices.withdraw_closed(store, agent)
                is_still_open |= bool(dialog_notices.waited_at(store, agent))
                if agent.activity == "blocked" and not is_still_open:
                    registry.update(store, agent, last_seen=store.now, activity="busy")
        return answer

    def _mark_blocked(self) -> None:
        store, agent, now = self.store, self.agent, self.store.now
        registry.update(
            store, agent, last_seen=now, activity="blocked", activity_at=now, is_paused=0
        )
        registry.alert(store, agent)  # The next tool hook marks it busy again.
