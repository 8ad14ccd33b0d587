"""What a hook does at each moment in a session's life."""

from __future__ import annotations

from bus.drain import frame, profile, watching
from bus.drain.evidence import Evidence
from bus.hosts.base import Answer
from bus.mail import agents, budget, claims, due, lanes, post, sessions, settle
from bus.wake import nudge

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from bus.hosts.base import Event, Host
    from bus.mail.model import Agent
    from bus.store.database import Store

_MOST_MESSAGES = 300
_MOST_BYTES = 200_000
_LAST_WORDS = 4000


def concerns_us(event: Event) -> bool:
    """A subagent takes none of its parent's mail, but its edits and dialogs are the parent's."""
    if event.in_subagent:
        return event.moment in ("edit", "dialog", "unanswered_dialog")
    return event.moment != "skill" or event.skill in profile.SKILL_NAMES


class Hook:
    agent: Agent

    def __init__(self, store: Store, host: Host, event: Event) -> None:
        self.store, self.host, self.event = store, host, event
        self._frame = frame.Frame(host.context_limit, store.now, host.size)
        self._has_delivered = False
        self._remarks: list[str] = []

    def run(self) -> Answer:
        store, event = self.store, self.event
        known = sessions.running(store, event.session)
        if not known and event.moment == "end":
            return Answer()
        weighs = known and event.moment in ("start", "prompt", "tools", "stop")
        evidence = Evidence(store, self.host, event, known) if known and weighs else None
        with store.write():
            agent = sessions.running(store, event.session)
            if not (agent and agent.hooked) or event.moment == "start":
                is_cleared = event.moment != "start" or event.cause == "clear"
                agent = sessions.attach(store, event.session, hooked=True, cleared=is_cleared)
            self.agent = agent
            if evidence:
                evidence.record(agent)
            answer = HANDLERS[event.moment](self)
        if self._remarks:
            answer.notice = " | ".join(filter(None, [answer.notice, *self._remarks]))
        return answer

    def finish(self) -> None:
        """Called once the answer has been written out."""
        store, moment = self.store, self.event.moment
        if self._has_delivered:
            with store.write():
                store.run("claims.printed", holder=self.agent.agent_id, token=self._frame.mark)
        elif moment in ("start", "prompt", "tools"):
            self._lower_flag_if_quiet()
        if moment in ("start", "stop"):
            profile.ensure_wake_path(store, self.host, self.agent)
            watching.ensure_runner(store, self.agent.cwd)
        elif moment == "edit":
            from bus.mail import reservations

            reservations.lower_flag_if_none(store)
        elif moment == "end":
            settle.prune(store, batches=5)

    def _lower_flag_if_quiet(self) -> None:
        """Under the write lock, so that no send is between its flag and its commit."""
        with self.store.write() as store:
            agent = agents.get(store, self.agent.agent_id)
            if not (
                agent.recap
                or agent.activity == "blocked"
                or claims.waiting(store, agent.agent_id, among=lanes.MID_TURN)
                or claims.unconfirmed(store, agent)
            ):
                store.signals.lower_flag(agent.flag)

    def _update(self, **columns: object) -> None:
        agents.update(self.store, self.agent, last_seen=self.store.now, **columns)

    def _become(self, activity: str, **columns: object) -> None:
        self._update(activity=activity, activity_at=self.store.now, **columns)

    def _unread(self, among: tuple[int, ...] = lanes.ALL) -> list[int]:
        mailbox = self.agent.agent_id
        return claims.waiting(
            self.store, mailbox, among=among, limit=_MOST_MESSAGES, size=_MOST_BYTES
        )

    def _deliver(self, ids: list[int], *, pause: str | None = None) -> Answer:
        """Frames open work if that is owed, then claims as many of these as fit."""
        store, agent = self.store, self.agent
        unshown = 0
        if agent.recap:
            from bus.mail import history

            work = history.open_work(store, agent, limit=6)
            unshown = len(work) - sum(self._frame.add(m, as_recap=True) for m in work[:4])
            if self.event.cause == "compact":  # Shown, not taken: each still comes in its lane.
                events = store.column("watch.unread_events", agent_id=agent.agent_id, limit=4)
                for message in post.get_all(store, events):
                    self._frame.add(message, as_recap=True)
            self._update(recap=0)
        shown = []
        for message_id in ids:
            if not self._frame.add(message := post.get(store, message_id)):
                break
            shown.append(message)
        claims.take(store, agent, [m.id for m in shown], "printing", token=self._frame.mark)
        self._has_delivered = bool(shown)
        left = agents.unread(store, agent.agent_id) if len(shown) < len(ids) else 0
        footers = frame.more_open(unshown), frame.more_unread(left), frame.paused(pause)
        return Answer(
            context=self._frame.render(*footers),
            notice=frame.for_the_person(shown) if shown else None,
        )

    def _spend_a_turn(self, among: tuple[int, ...]) -> Answer | None:
        """Delivers, if something in these lanes or a queue's job is worth a model call."""
        store, agent = self.store, self.agent
        job = due.next_job(store, agent)
        if not job and not claims.waiting(store, agent.agent_id, among=among):
            return None
        is_work = bool(job or claims.waiting(store, agent.agent_id, among=lanes.WORK))
        # With the budget spent, only work gets through. Otherwise the rest rides along.
        ids = self._unread(budget.affordable(agent, lanes.ALL, store.now))
        pause = budget.spend(store, agent, on_work=is_work)
        return self._deliver(job + ids, pause=pause)

    def on_start(self) -> Answer:
        store, event = self.store, self.event
        settle.settle(store, everyone=True)
        for message in claims.unconfirmed(store, self.agent):
            claims.put_back(store, message, "its session was cleared before it was confirmed")
        self.agent = profile.refresh(store, self.agent, event, self._remarks)
        if event.cause in ("clear", "resume"):
            self._become("idle", turn=None)
        self._update(recap=1)
        answer = self._deliver([])
        answer.context = "\n".join(filter(None, [answer.context, *self._remarks])) or None
        return answer

    def on_prompt(self) -> Answer:
        store, event = self.store, self.event
        is_nudge = nudge.is_nudge(event.prompt, is_typed=event.is_typed)
        if event.is_typed and not is_nudge and event.prompt != nudge.BRIEF:
            self._update(wakes=0, prompted_at=store.now)
            profile.obey(store, self.agent, event.prompt, self._remarks)
        self.agent = profile.refresh(store, self.agent, event, self._remarks)
        settle.settle(store)
        is_mid_turn = event.turn is not None and event.turn == self.agent.turn
        if event.prompt == nudge.MORE:  # The stop hook's words, so this is still that turn.
            answer = self._spend_a_turn(budget.affordable(self.agent, lanes.TURN_END, store.now))
            self._become("busy" if answer else "idle")
            return answer or Answer(refusal=nudge.STALE)
        if is_nudge:
            # Whoever rang the doorbell has chosen to wake this agent, armed or not.
            is_rung = event.prompt.strip() == nudge.KEYS
            answer = self._spend_a_turn(due.waking_lanes(store, self.agent, as_armed=is_rung))
            if answer is None:
                self._update()
                return Answer(refusal=nudge.STALE)
        elif is_mid_turn and event.is_typed:
            # The user may yet take this prompt back, and the running turn's hooks come sooner.
            return Answer()
        else:
            answer = self._deliver(self._unread())
        if not is_mid_turn:
            self._become("busy", turn=event.turn, continuations=0, awaits_brief=0)
        return answer

    def on_skill(self) -> Answer:
        self._update(armed=1)
        return Answer()

    def on_tools(self) -> Answer:
        if self.agent.activity != "busy":
            self._update(activity="busy")
        return self._deliver(self._unread(lanes.MID_TURN))

    def on_edit(self) -> Answer:
        from bus.mail import reservations

        path = self.event.path
        holds = reservations.warn_once(self.store, self.agent, path) if path else []
        return Answer(refusal=frame.reserved(holds) if holds else None)

    def on_dialog(self) -> Answer:
        self._become("blocked")
        agents.alert(self.store, self.agent)  # The next tool hook marks it busy again.
        return Answer()

    def on_unanswered_dialog(self) -> Answer:
        from bus.drain import duties

        if self.agent.activity != "blocked":
            self.on_dialog()
        duties.report_blocked(self.store, self.agent)
        return Answer()

    def on_stop(self) -> Answer:
        store, agent = self.store, self.agent
        settle.settle(store)
        among = budget.affordable(agent, lanes.TURN_END, store.now)
        self._chase_jobs(has_mail=bool(claims.waiting(store, agent.agent_id, among=among)))
        if agent.continuations < self.host.continuations and (answer := self._prolong(among)):
            self._become("busy", continuations=agent.continuations + 1)
            return answer
        self._become("idle", turn=None)
        return Answer()

    def _prolong(self, among: tuple[int, ...]) -> Answer | None:
        if not self.host.prolongs_by_prompt:
            return self._spend_a_turn(among)
        # The prompt hook that follows delivers the mail, and pays for the turn.
        store, agent = self.store, self.agent
        is_due = due.next_job(store, agent) or claims.waiting(store, agent.agent_id, among=among)
        return Answer(context=nudge.MORE) if is_due else None

    def on_failure(self) -> Answer:
        """The turn ended in an API error, or was interrupted. The host ignores any output."""
        self._chase_jobs(has_mail=False)
        self._become("idle", turn=None)
        return Answer()

    def _chase_jobs(self, *, has_mail: bool) -> None:
        if not claims.holds_a_job(self.store, self.agent):
            if self.agent.last_words:
                self._update(last_words=None)
            return
        from bus.drain import duties

        if self.event.last_words:
            self._update(last_words=self.event.last_words[-_LAST_WORDS:])
        if not has_mail and not self.event.has_background_work:
            duties.chase(self.store, self.agent)

    def on_end(self) -> Answer:
        if self.event.cause != "clear":
            settle.bury(self.store, self.agent, "was closed")
        return Answer()


HANDLERS: dict[str, Callable[[Hook], Answer]] = {
    name.removeprefix("on_"): handler for name, handler in vars(Hook).items() if name[:3] == "on_"
}
