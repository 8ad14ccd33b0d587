"""One hook's delivery: which mail goes in its frame, and what that costs the wake budget."""

from __future__ import annotations

from bus.agents import registry
from bus.drain import frame
from bus.hosts.events import HookReply
from bus.messages import delivery, finish, history, receive, states, storage
from bus.store.database import queries
from bus.wake import budget, policy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from bus.agents.model import Agent
    from bus.hosts.base import Host
    from bus.store.database import Store

SQL = queries(__file__)

_MOST_MESSAGES = 300
_MOST_BYTES = 200_000
_RECAPPED = 4


class Batch:
    def __init__(self, store: Store, host: Host, reply_tool: str | None) -> None:
        self._store = store
        self._frame = frame.Frame(
            host.context_limit, store.now, host.size, host.how_to_run(), reply_tool
        )
        self._holder: str | None = None
        self._is_screened = False

    def of_unread(self, agent: Agent, among: tuple[int, ...] = delivery.ALL) -> HookReply:
        """Delivers unread mail with a model call that is being made anyway."""
        return self._build(agent, self._unread(agent, among))

    def is_worth_a_turn(self, agent: Agent, among: tuple[int, ...]) -> bool:
        store = self._store
        self._screen(agent)
        return bool(
            receive.unread_ids(store, agent.agent_id, among=among) or policy.next_job(store, agent)
        )

    def at_the_cost_of_a_turn(self, agent: Agent, among: tuple[int, ...]) -> HookReply | None:
        """Delivers a queue's job or mail of these classes, at the cost of a turn; else None."""
        if not self.is_worth_a_turn(agent, among):
            return None
        store = self._store
        if job := policy.next_job(store, agent):
            finish.withdraw_stop(store, agent, job[0])
        is_work = bool(job or receive.unread_ids(store, agent.agent_id, among=delivery.WORK))
        # With the budget spent, only work gets through. Otherwise the rest rides along.
        ids = self._unread(agent, budget.affordable(agent, delivery.ALL, store.now))
        return self._build(agent, job + ids, pause=budget.spend(store, agent, on_work=is_work))

    def after_an_outage(self, agent: Agent) -> HookReply:
        """Asks the agent to go on, with any unread mail. This spends none of its budget."""
        answer = self.of_unread(agent)
        answer.context = "\n".join(filter(None, [frame.GO_ON, answer.context]))
        return answer

    def of_recap(self, agent: Agent, *, with_events: bool) -> HookReply:
        """Shows open work again and, after a compaction, unread events. It claims nothing."""
        agent.recap = 1
        self._screen(agent)
        limit = _RECAPPED * with_events
        events = self._store.column(SQL["unread_events"], agent_id=agent.agent_id, limit=limit)
        return self._build(agent, [], also_recap=events)

    def record_as_printed(self) -> bool:
        """Marks what was claimed as printed. Returns False if nothing was claimed."""
        if self._holder:
            with self._store.write(durable=False) as store:
                states.mark_printed(store, self._holder, self._frame.mark)
        return self._holder is not None

    def _screen(self, agent: Agent) -> None:
        """Holds the mail that an agent which never asks must not get without approval."""
        if agent.never_asks and not self._is_screened:
            from bus.messages import holds

            self._is_screened, store = True, self._store
            for mailbox in (agent.agent_id, *registry.queues_of(store, agent)):
                holds.screen_mailbox(store, registry.get(store, mailbox), agent)

    def _unread(self, agent: Agent, among: tuple[int, ...]) -> list[int]:
        self._screen(agent)
        job = receive.assigned(self._store, agent) if among == delivery.ALL else []
        return job + receive.unread_ids(
            self._store, agent.agent_id, among=among, limit=_MOST_MESSAGES, size=_MOST_BYTES
        )

    def _build(
        self,
        agent: Agent,
        ids: list[int],
        *,
        pause: str | None = None,
        also_recap: Sequence[int] = (),
    ) -> HookReply:
        """Frames open work if that is owed, then claims as many of these as fit."""
        store, shown = self._store, []
        self._frame.readers_folder = agent.cwd
        has_more_open = bool(agent.recap) and self._recap(agent, also_recap)
        for message_id in ids:
            if not self._frame.add(message := storage.get(store, message_id)):
                break
            shown.append(message)
        if receive.claim(store, agent, [m.id for m in shown], "printing", token=self._frame.mark):
            self._holder = agent.agent_id
        left = registry.unread(store, agent.agent_id) if len(shown) < len(ids) else 0
        footers = frame.more_open(has_more_open), frame.more_unread(left), frame.paused(pause)
        return HookReply(
            context=self._frame.render(*footers),
            notice=frame.for_the_person(shown) if shown else None,
        )

    def _recap(self, agent: Agent, events: Sequence[int]) -> bool:
        """Returns whether some open work was left out."""
        work = history.open_work(self._store, agent, limit=_RECAPPED + 1)
        if work and agent.never_asks:  # Another session may have had its name when these came.
            from bus.messages import holds

            work = holds.without_unapproved_words(self._store, agent, work)
        shown = sum(self._frame.add(message, as_recap=True) for message in work[:_RECAPPED])
        for event in storage.get_all(self._store, events) if events else ():
            self._frame.add(event, as_recap=True)
        registry.update(self._store, agent, recap=0)
        return shown < len(work)
