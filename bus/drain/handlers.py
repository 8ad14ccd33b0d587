"""What a hook does for each kind of event. It takes a `HookEvent`, and returns a `HookReply`."""

from __future__ import annotations

import time

from bus import hosts, reservations, sessions
from bus.agents import registry
from bus.agents.model import NEVER_ASKS
from bus.drain import failed_turns, frame, recording, session_settings
from bus.drain.batch import Batch
from bus.drain.confirm import Confirmation
from bus.hosts.events import HookReply
from bus.messages import children, delivery, dialog_notices, history, receive, recovery, tries
from bus.system import processes
from bus.wake import budget, nudge, policy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from bus.agents.model import Agent
    from bus.drain.dialog_handlers import DialogHook
    from bus.hosts.base import Host
    from bus.hosts.events import HookEvent
    from bus.store.database import Store

_TIME_TO_MOVE = 15  # Seconds until a moved conversation's next process has taken its mailbox.
_TIME_TO_LISTEN = 1  # Seconds. A monitor that starts with the session may still be starting.
_LAST = ("end", "failure")  # The host may have exited by the time that these hooks run.
_LAST_WORDS = 4000
_TIME_TO_COUNT = 15  # Seconds. A host ends a hook after 20.


def concerns_us(event: HookEvent) -> bool:
    """Whether to handle the event. A subagent gets no mail, but its edits and dialogs count."""
    if event.is_spare:  # It joins at its first prompt.
        return False
    if hosts.is_driven(event.session.host, event.process.env):
        return False
    if event.in_subagent:
        return event.kind in ("edit", "tools", "dialog", "unanswered_dialog")
    return event.kind != "skill" or event.skill in session_settings.SKILL_NAMES


def _wait_for(condition: Callable[[], object], seconds: float) -> None:
    give_up = time.monotonic() + seconds
    while not condition() and time.monotonic() < give_up:
        time.sleep(0.02)


class Hook:
    agent: Agent
    start_listening: Callable[[], object] | None = None
    """Given by a process that is also the session's wake monitor, and cannot wait for itself."""

    def __init__(self, store: Store, host: Host, event: HookEvent) -> None:
        self.store, self.host, self.event = store, host, event
        self._batch = Batch(store, host, event.reply_tool)
        self._remarks: list[str] = []
        self._has_armed = self._is_to_be_recorded = False
        self._dialog: DialogHook | None = None

    def run(self) -> HookReply:
        store, event = self.store, self.event
        if event.is_moving:
            _wait_for(lambda: not sessions.running(store, event.session), _TIME_TO_MOVE)
        with store.read():  # A store that stays open learns the time, and of a restore, here.
            known = sessions.running(store, event.session)
        if known and self._is_quiet_tool_call(known):
            return HookReply()
        if not known and event.kind in _LAST:
            return HookReply()
        # A headless child's process starts and ends with each turn, which proves nothing.
        is_edge = event.kind in ("start", "end") and not (known and self._is_headless(known))
        is_turning_point = is_edge or event.kind in ("prompt", "tools", "stop")
        can_confirm = (is_turning_point or event.failure) and not event.in_subagent
        confirmation = (
            Confirmation(store, self.host, event, known) if known and can_confirm else None
        )
        has_forgotten = known and self._has_forgotten(known)
        # A model call waits for these, and a power cut that undoes them loses no mail.
        with store.write(durable=event.kind not in ("prompt", "tools")):
            agent = sessions.running(store, event.session)
            if not agent and event.kind in _LAST:
                return HookReply()
            if not (agent and agent.hooked) or event.kind == "start":
                is_cleared = event.kind != "start" or event.cause == "clear"
                agent = sessions.attach(store, event.session, hooked=True, cleared=is_cleared)
            self.agent = agent
            if event.permission_mode not in (None, agent.permission_mode):
                self._update(permission_mode=event.permission_mode)
                self._is_to_be_recorded = True
            if has_forgotten:
                self._recap_later()
            if confirmation:
                confirmation.record(agent)
            was_blocked = agent.activity == "blocked"
            answer = HANDLERS[event.kind](self)
            if was_blocked and self.agent.activity != "blocked":
                dialog_notices.withdraw_closed(store, self.agent)
        if self._dialog and self._dialog.job:
            answer = self._dialog.wait_for_answer(self._dialog.job)
            self.agent = self._dialog.agent
            return answer
        if event.kind == "tools" or (event.kind == "stop" and answer.context):
            self._wait_for_the_count()
        if self._has_armed:
            self._tell_if_it_wakes(answer)
        if self._remarks:
            answer.notice = " | ".join(filter(None, [answer.notice, *self._remarks]))
        return answer

    def _is_quiet_tool_call(self, agent: Agent) -> bool:
        """Whether a tool call needs no work. hooks/gate.sh tests the same for a command hook."""
        is_plain = self.event.kind == "tools" and self.event.is_relayed and agent.hooked
        return bool(is_plain) and not self.store.signals.is_raised(agent.flag)

    def _capped_job(self) -> int | None:
        """Returns this child's job, if a limit on cost or tokens applies to it."""
        is_child = self.event.session.child_id
        child = children.of_agent(self.store, self.agent.agent_id) if is_child else None
        is_capped = child and child.is_capped and children.is_supervised(self.store, child.agent_id)
        return child.job if child and is_capped else None

    def _wait_for_the_count(self) -> None:
        """Holds back a capped child's next request until its supervisor has counted the last."""
        if job := self._capped_job():
            with self.store.write(durable=False) as store:
                children.update(store, job, awaits_count=1)
            _wait_for(
                lambda: not any(child.awaits_count for child in children.of_jobs(store, [job])),
                _TIME_TO_COUNT,
            )

    def _tell_if_it_wakes(self, answer: HookReply) -> None:
        """Says that mail wakes the session only once something is seen to listen for it."""
        store, agent = self.store, self.agent
        if self.start_listening:
            self.start_listening()
        _wait_for(lambda: registry.wake_method(store, agent), _TIME_TO_LISTEN)
        if reason := policy.reason_not_to_wake(store, agent):
            words = f"bus: {agent.name} is armed, but mail will not wake it: {reason}"
            answer.context = "\n".join(filter(None, [answer.context, words]))
        else:
            words = f"bus: mail now wakes {agent.name}"
        self._remarks.append(words)

    def _obey(self, prompt: str) -> None:
        if (armed := session_settings.arming(prompt)) is not None:
            if self.agent.armed and not armed:
                self._remarks.append(f"bus: mail no longer wakes {self.agent.name}")
            self._update(armed=armed)
            self._has_armed = armed

    def _has_forgotten(self, agent: Agent) -> bool:
        """Whether a compaction or a rewind, with no start hook, may have dropped its open work."""
        if self.host.transcript.has_compacted(self.event, agent.last_seen):
            return True
        owed = history.open_work(self.store, agent, limit=20) if self.event.kind == "stop" else []
        is_from_before = any((work.claimed_at or 0) < agent.activity_at for work in owed)
        return is_from_before and self.host.transcript.was_rewound(self.event)

    def printed(self) -> None:
        """Does what must wait until the reply has reached the host."""
        store, kind = self.store, self.event.kind
        if not hasattr(self, "agent"):  # There was nothing to do.
            return
        if not self._batch.record_as_printed() and kind in ("start", "prompt", "tools"):
            self._lower_flag_if_quiet()
        if self._is_to_be_recorded or kind != "tools":
            recording.update(store, self.agent, self.event)
        if kind in ("start", "stop"):
            from bus.watch import autostart

            session_settings.ensure_monitor(store, self.host, self.agent, self.event)
            autostart.ensure_runner(store, self.agent.cwd)
        elif kind == "edit":
            reservations.lower_flag_if_none(store)
        elif kind == "end":
            recovery.prune(store, batches=5)
            store.fold_log()

    def _lower_flag_if_quiet(self) -> None:
        """Lowers the session's flag if nothing waits. The write lock keeps out a half-done send."""
        with self.store.write() as store:
            agent = registry.get(store, self.agent.agent_id)
            if not (
                agent.recap
                or agent.limited_since
                or self._capped_job()
                or agent.activity == "blocked"
                or receive.unread_ids(store, agent.agent_id, among=delivery.MID_TURN)
                or receive.unconfirmed(store, agent)
            ):
                store.signals.lower_flag(agent.flag)

    def _update(self, **columns: object) -> None:
        registry.update(self.store, self.agent, last_seen=self.store.now, **columns)

    def _become(self, activity: str, **columns: object) -> None:
        self._update(activity=activity, activity_at=self.store.now, **{"is_paused": 0} | columns)

    def _lanes_at_turn_end(self) -> tuple[int, ...]:
        return budget.affordable(self.agent, delivery.TURN_END, self.store.now)

    def _is_headless(self, agent: Agent) -> bool:
        """Whether it is a child whose supervisor starts a new process for each turn."""
        is_child = self.event.session.child_id
        return bool(is_child) and registry.wake_method(self.store, agent) == "headless"

    def on_start(self) -> HookReply:
        store, event = self.store, self.event
        recovery.recover(store, everyone=True)
        is_headless = self._is_headless(self.agent)
        for message in () if is_headless else receive.unconfirmed(store, self.agent):
            tries.put_back(store, message, "its session was cleared before it was confirmed")
        self.agent = session_settings.refresh(store, self.agent, event, self._remarks)
        if event.cause in ("clear", "resume", "fork"):
            self._become("idle", turn=None)
        if event.cause == "resume" and is_headless:  # It is only this child's next turn.
            return HookReply()
        self._learn_if_it_asks()
        if event.drops_context:
            self._recap_later()
            return HookReply()
        answer = self._batch.of_recap(self.agent, with_events=event.cause == "compact")
        answer.context = "\n".join(filter(None, [answer.context, *self._remarks])) or None
        return answer

    def _recap_later(self) -> None:
        """Shows open work again with the next prompt, tool call or mail."""
        self._update(recap=1)
        registry.alert(self.store, self.agent)

    def _learn_if_it_asks(self) -> None:
        """A start event may not give the mode, which decides what a recap may show."""
        agent, event = self.agent, self.event
        is_unknown = event.permission_mode is None and event.cause not in ("clear", "compact")
        if is_unknown and history.open_work(self.store, agent, limit=1):
            command = processes.command(event.session.pid)
            if self.host.permissions.never_asks(command[1:], event.session.cwd or "."):
                self._update(permission_mode=NEVER_ASKS)

    def on_prompt(self) -> HookReply:
        store, event = self.store, self.event
        is_nudge = nudge.is_nudge(event.prompt, is_typed=event.is_typed)
        # Nobody can type to a headless child, whatever its host has made of bus's words.
        is_headless = self._is_headless(self.agent)
        if not is_headless and session_settings.is_from_its_user(self.agent, event):
            self._update(wakes=0, prompted_at=store.now)
            self._obey(event.prompt)
        self.agent = session_settings.refresh(store, self.agent, event, self._remarks)
        recovery.recover(store)
        failed_turns.forget_old_outage(store, self.agent)
        if event.prompt == nudge.RESUMED:
            has_mail = registry.unread(store, self.agent.agent_id)
            answer = self._batch.of_unread(self.agent) if has_mail else HookReply()
            self._become("busy" if answer.context else "idle", turn=event.turn, awaits_brief=0)
            return answer if answer.context else HookReply(refusal=nudge.NO_MAIL)
        if event.prompt == nudge.MORE:  # The stop hook's words, so this is still that turn.
            more = self._batch.at_the_cost_of_a_turn(self.agent, self._lanes_at_turn_end())
            self._become("busy" if more else "idle")
            return more or HookReply(refusal=nudge.STALE)
        is_mid_turn = event.turn is not None and event.turn == self.agent.turn
        if is_mid_turn and event.is_typed and not is_nudge:
            # The user may yet take this prompt back, and the running turn's hooks come sooner.
            return HookReply()
        found = self._on_nudge() if is_nudge else self._batch.of_unread(self.agent)
        if found is None:
            self._update()
        elif not is_mid_turn:
            self._become("busy", turn=event.turn, continuations=0, awaits_brief=0)
        return found or HookReply(refusal=nudge.STALE)

    def _on_nudge(self) -> HookReply | None:
        store, agent = self.store, self.agent
        # Whoever rang the doorbell has chosen to wake this agent, armed or not.
        is_typed_nudge = self.event.prompt.strip() == nudge.KEYS
        among = policy.waking_lanes(store, agent, as_armed=is_typed_nudge)
        if agent.activity != "idle" and (failure := self.host.transcript.silent_failure(agent)):
            failed_turns.record(store, agent, failure)
        if agent.limited_since and registry.is_resting(agent, store.now):
            return None
        if policy.interrupted_by_outage(store, agent):
            return self._batch.after_an_outage(agent)
        return self._batch.at_the_cost_of_a_turn(agent, among)

    def on_rename(self) -> HookReply:
        self.agent = session_settings.refresh(self.store, self.agent, self.event, self._remarks)
        return HookReply()

    def on_skill(self) -> HookReply:
        self._obey(f"/bus {self.event.prompt}")
        return HookReply()

    def on_tools(self) -> HookReply:
        reservations.mark_warnings_heard(self.store, self.agent)
        if self.event.in_subagent:
            is_blocked = self.agent.activity == "blocked"
            if is_blocked and not dialog_notices.waited_at(self.store, self.agent):
                self._update(activity="busy")
            return HookReply()
        among = () if self.event.noise else delivery.MID_TURN  # Only JSON adds to a tool's result.
        answer = self._batch.of_unread(self.agent, among)
        if answer.context or self.agent.activity != "busy" or self.agent.limited_since:
            self._update(activity="busy", **failed_turns.NOT_LIMITED)
        return answer

    def on_edit(self) -> HookReply:
        path = self.event.path
        holds = reservations.warn(self.store, self.agent, path) if path else []
        return HookReply(refusal=frame.reserved(holds) if holds else None)

    def on_dialog(self) -> HookReply:
        return self._at_dialog().on_dialog()

    def on_unanswered_dialog(self) -> HookReply:
        return self._at_dialog().on_unanswered_dialog()

    def _at_dialog(self) -> DialogHook:
        from bus.drain.dialog_handlers import DialogHook

        is_headless = self._is_headless(self.agent)
        self._dialog = DialogHook(self.store, self.host, self.event, self.agent, is_headless)
        return self._dialog

    def on_stop(self) -> HookReply:
        store, agent, among = self.store, self.agent, self._lanes_at_turn_end()
        recovery.recover(store)
        self._update(resting_until=0, scheduled=self.event.scheduled, **failed_turns.NOT_LIMITED)
        self._remind_of_jobs(has_mail=bool(receive.unread_ids(store, agent.agent_id, among=among)))
        can_prolong = self.event.can_prolong and agent.continuations < self.host.continuations
        if can_prolong and (answer := self._prolong(among)):
            self._become("busy", continuations=agent.continuations + 1)
            return answer
        self._become("idle", turn=None)
        return HookReply()

    def _prolong(self, among: tuple[int, ...]) -> HookReply | None:
        if not self.host.prolongs_by_prompt:
            return self._batch.at_the_cost_of_a_turn(self.agent, among)
        # The prompt hook that follows delivers the mail, and pays for the turn.
        is_due = self._batch.is_worth_a_turn(self.agent, among)
        return HookReply(context=nudge.MORE) if is_due else None

    def on_failure(self) -> HookReply:
        """The turn ended in an API error, or was interrupted. The host ignores any output."""
        self._keep_last_words()
        self._become("idle", turn=None, is_paused=self.event.failure is None)
        if self.event.failure:
            failed_turns.record(self.store, self.agent, self.event.failure)
        return HookReply()

    def _remind_of_jobs(self, *, has_mail: bool) -> None:
        if self._keep_last_words() and not has_mail and not self.event.has_background_work:
            from bus.drain import job_reminders

            job_reminders.remind(self.store, self.agent)

    def _keep_last_words(self) -> bool:
        """Stores its last output, in case it never reports on its job. False if it holds none."""
        holds_a_job = receive.holds_a_job(self.store, self.agent)
        words = self.event.last_words or self.agent.last_words if holds_a_job else None
        if words != self.agent.last_words:
            self._update(last_words=words and words[-_LAST_WORDS:])
        return holds_a_job

    def on_end(self) -> HookReply:
        if self.event.cause != "clear":
            if receive.holds_a_job(self.store, self.agent):
                self.event.last_words = self.host.transcript.last_words(self.event)
                self._keep_last_words()
            # A child's supervisor can say more, and starts a headless child's next turn.
            if not children.is_supervised(self.store, self.agent.agent_id):
                recovery.mark_dead(self.store, self.agent, "was closed")
        return HookReply()


HANDLERS: dict[str, Callable[[Hook], HookReply]] = {
    name.removeprefix("on_"): handler for name, handler in vars(Hook).items() if name[:3] == "on_"
}
