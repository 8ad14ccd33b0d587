"""A job's holder has stopped at a dialog: tells people, and waits for an answer from elsewhere."""

from __future__ import annotations

import os
import signal
import sys
import time

from bus import dialogs, settings, text
from bus.agents import registry
from bus.agents.model import HUMAN, SYSTEM
from bus.drain import frame
from bus.errors import BusError
from bus.hosts.events import HookReply
from bus.messages import children, delivery, dialog_notices, job_rules, places, receive, storage
from bus.messages.model import Draft

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.agents.model import Agent
    from bus.hosts.base import Host
    from bus.hosts.events import HookEvent
    from bus.messages.model import Message
    from bus.store.database import Store

_SENDER_AFTER = 5000  # A person who is at the dialog answers before this, and nobody is woken.
_TIME_TO_SHOW = 3000
_GAP = 500  # A screen that shows no dialog for less than this may be between two.
_POLL_INTERVAL = 0.25
_QUOTED = 20_000


def pass_on_question(store: Store, agent: Agent, job: Message, question: str) -> HookReply | None:
    """Sends a question for the user to the job's sender instead, if no person is with the agent."""
    # A direct job can come in the middle of its user's own turn, whose questions are theirs.
    is_users_turn = job_rules.of(store, job).on_silence == "leave_open" and not agent.wakes
    is_attended = is_users_turn or agent.prompted_at > (job.claimed_at or 0)
    sender = registry.get(store, job.from_agent)
    if is_attended or sender.kind == "system":
        return None
    draft = Draft(body=question[:_QUOTED], kind="request")
    asked = storage.insert(store, agent.agent_id, sender, draft, about=job)
    return HookReply(refusal=frame.question_passed_on(asked, job))


class Report:
    """The notices about one dialog."""

    def __init__(self, store: Store, agent: Agent, job: Message, call: str, mark: str) -> None:
        self._store, self._agent, self._job, self._call = store, agent, job, call
        self.mark, self.has_told_sender = mark, False
        self._place = _place(store, agent)

    def tell_person(self, *, can_answer: bool) -> tuple[int, str]:
        """Returns the notice's id and its words."""
        if can_answer:
            step = "Answer with `bus approve N` or `bus deny N`, where N is this notice's number"
            words = self._words(step + (f", or in {self._place}." if self._place else "."))
        elif self._place:
            words = self._words(f"It can be answered only in {self._place}.")
        else:
            words = self._words("Its host takes no answer without a terminal, and refuses it.")
        return self._send(HUMAN, words, delivery.HIGH, self.mark), words

    def tell_sender(self, *, can_answer: bool) -> None:
        """Wakes the sender for a job's first dialog only, since each wake costs a turn."""
        self.has_told_sender = True
        if self._job.from_agent != HUMAN:
            ways = ["with `bus approve`" * can_answer, self._place and f"in {self._place}"]
            words = self._words(f"Only a person can answer it, {' or '.join(filter(None, ways))}.")
            if not self._send(self._job.from_agent, words, delivery.ANSWER, "first"):
                self._send(self._job.from_agent, words, delivery.LOW, self.mark)

    def _words(self, step: str) -> str:
        name, job = self._agent.name, self._job.id
        cut = "\n(cut; `bus approve` shows all)" if len(self._call) > _QUOTED else ""
        return f"{name} is blocked on a dialog in job #{job}. {step}\n{self._call[:_QUOTED]}{cut}"

    def _send(self, to: str, words: str, lane: int, once: str) -> int:
        store, key = self._store, f"blocked {self._job.id} {once}"
        reader = registry.get(store, to)
        if reader.kind in ("system", "remote") or storage.find_by_key(store, SYSTEM, reader, key):
            return 0
        draft = Draft(body=words, key=key, latest=dialog_notices.label(self._agent, self.mark))
        return storage.insert(store, SYSTEM, reader, draft, about=self._job, lane=lane)


def report_once(store: Store, agent: Agent, job: Message, call: str) -> None:
    """Reports a dialog that can be answered only on the agent's own screen."""
    report = Report(store, agent, job, call, str(agent.activity_at))
    if not dialog_notices.waited_at(store, agent) and report.tell_person(can_answer=False)[0]:
        report.tell_sender(can_answer=False)


def _place(store: Store, agent: Agent) -> str | None:
    if registry.wake_method(store, agent) == "headless":
        return None
    from bus.agents import locations

    for _, pane in locations.windows([agent]):  # tmux may have renumbered it.
        return f"tmux window {pane.session}:{pane.window_index}"
    child = children.of_agent(store, agent.agent_id)
    return f"tmux window {child.window}" if child and child.window else "its terminal"


def wait_for_answer(
    store: Store, host: Host, event: HookEvent, agent: Agent, job: Message, *, is_pooled: bool
) -> HookReply:
    """Returns when the dialog is answered, here or on its screen. Call it outside a transaction."""
    is_alone = is_pooled and not receive.is_attended(store, agent, job)
    is_a_reviewer = job.from_agent == SYSTEM  # It can do without the call.
    if is_a_reviewer or (is_alone and places.is_person_away(store, job.id)):
        return HookReply(refusal=frame.nobody_answered(None))
    answer = _wait_at_the_dialog(store, host, event, agent, job, is_pooled=is_pooled)
    while is_pooled and answer != HookReply() and not _has_a_place(store, agent, job):
        time.sleep(_POLL_INTERVAL)
    return answer


def _has_a_place(store: Store, agent: Agent, job: Message) -> bool:
    """Whether the child may work on, since its pool has room or it no longer has the job."""
    with store.write(durable=False):
        return not storage.get(store, job.id).is_claimed_by(agent) or places.take(store, job.id)


def _wait_at_the_dialog(
    store: Store, host: Host, event: HookEvent, agent: Agent, job: Message, *, is_pooled: bool
) -> HookReply:
    patience = _patience()
    # The host ends this hook when its dialog is answered on the screen.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    report = Report(store, agent, job, event.call or "", os.urandom(8).hex())
    with (
        store.signals.listen(dialogs.TOPIC) as listener,
        store.signals.listen(agent.agent_id, dialog_notices.role(report.mark)),
    ):
        with store.write(durable=False):
            number, notice = report.tell_person(can_answer=True)
            dialog = dialogs.Dialog(
                id=number,
                mark=report.mark,
                agent=agent.name,
                job=job.id,
                call=event.call or "",
                notice=notice,
                ts=store.now,
            )
            offer = dialogs.post(store, dialog)
        if not offer:
            return HookReply()
        wait = _Wait(store, host, event, agent, job)
        while wait.is_needed():
            if not wait.is_in_doubt and (answer := dialogs.answer_to(store, dialog)):
                dialogs.close(offer, was_answered=True)
                refusal = None if answer.allows else frame.denied(answer.why)
                return HookReply(allows=answer.allows, refusal=refusal)
            if is_pooled and wait.length > patience:  # So that the night goes on.
                dialogs.close(offer, was_answered=False)
                with store.write(durable=False):
                    places.note_unanswered_dialog(store, job.id)
                return HookReply(refusal=frame.nobody_answered(text.span(patience)))
            if wait.length > _SENDER_AFTER and not report.has_told_sender:
                with store.write():
                    report.tell_sender(can_answer=True)
            listener.wait(_POLL_INTERVAL)
        dialogs.close(offer, was_answered=False)
    return HookReply()


def _patience() -> int:
    try:
        return settings.load().deny_after
    except BusError:  # The session has said that its settings are broken.
        return settings.Settings.deny_after


class _Wait:
    """Watches for the end of a dialog, or of the job that it holds up."""

    def __init__(
        self, store: Store, host: Host, event: HookEvent, agent: Agent, job: Message
    ) -> None:
        self._store, self._host, self._agent, self._job = store, host, agent, job
        self._began = store.tick
        self._shown_at: int | None = None
        self._event, self._began_at, self.length = event, store.now, 0

    def is_needed(self) -> bool:
        with self._store.read() as store:
            self.length, agent = store.tick - self._began, registry.get(store, self._agent.agent_id)
            is_held = any(held.id == self._job.id for held in receive.claimed_by(store, agent))
        is_shown = self._host.is_at_dialog(self._agent)
        if is_shown is not False:
            self._shown_at = self.length
        if self._shown_at is None:  # The hook can start before the dialog is on the screen.
            # A background subagent's is drawn only after this hook. That helps nobody in a child
            # that no person is with, and would end the offer.
            event = self._event
            is_alone = event.session.child_id and not receive.is_attended(store, agent, self._job)
            has_closed = self.length > _TIME_TO_SHOW and not (event.in_subagent and is_alone)
        elif is_shown and len(dialog_notices.waited_at(store, agent)) > 1:  # It may be the other.
            has_closed = self._host.transcript.has_run(self._event, self._began_at)
        else:
            has_closed = self.length - self._shown_at > _GAP
        return is_held and registry.is_running(agent) and not has_closed

    @property
    def is_in_doubt(self) -> bool:
        """Whether the screen has just stopped showing a dialog, which may have been this one."""
        return self._shown_at not in (None, self.length)
