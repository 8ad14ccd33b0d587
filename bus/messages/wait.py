"""Waiting for replies, outcomes or an empty queue."""

from __future__ import annotations

from bus.agents import registry
from bus.agents.model import HUMAN, Agent
from bus.errors import NotFoundError, StoreError
from bus.messages import delivery, history, receive, storage
from bus.messages.model import Message
from bus.messages.reading import Reading
from bus.store.database import array, queries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.messages.model import Projects
    from bus.store.database import Store

SQL = queries(__file__)


class Progress:
    """Where a wait stands. Looking changes nothing."""

    def __init__(
        self, store: Store, ids: list[int], queue: str | None, projects: Projects, *, any_one: bool
    ) -> None:
        self._projects = projects
        self._generation = store.generation
        self.ids, self.queue, self._any_one = ids, queue, any_one
        self.pending = list(ids)
        self.failed: list[int] = []
        """Those that failed, expired or were cancelled."""
        self.left_in_queue = 0
        self.questions: list[int] = []
        self._owing: set[str] = set()
        self._seen = 0

    @property
    def is_met(self) -> bool:
        if self._any_one and len(self.pending) < len(self.ids):
            return True
        return not self.pending and not self.left_in_queue

    def check_database(self, store: Store) -> None:
        """Refuses to go on in a restored database, where an absence would pass for success."""
        if store.generation != self._generation:
            raise StoreError(
                "the database was restored, moved or rebuilt during the wait; see what is left "
                "with `bus log`, then wait or ask again"
            )

    def look(self, store: Store, waiter: Agent) -> None:
        rows = store.rows(SQL["standings"], ids=array(self.pending))
        if gone := set(self.pending).difference(row[0] for row in rows):
            raise NotFoundError(f"#{min(gone)} was deleted during the wait, so its end is unknown")
        self.pending = [n for n, is_open, _, _ in rows if is_open]
        self.failed += [n for n, is_open, is_done, _ in rows if not is_open and not is_done]
        self._owing = {owing for _, is_open, _, owing in rows if is_open}
        if self.queue:
            self.left_in_queue = history.count_unfinished(store, self.queue, self._projects)
        if self.queue and not self.left_in_queue:
            since = registry.get(store, self.queue).activity_at
            ended = history.in_queue(
                store,
                self.queue,
                "failed",
                "expired",
                "cancelled",
                since=since,
                projects=self._projects,
            )
            self.failed = sorted({*self.failed, *ended})
        self.questions = [] if self.is_met else self._questions(store, waiter)

    def _questions(self, store: Store, waiter: Agent) -> list[int]:
        """Unread requests, and read ones from an agent that may be waiting on us in turn."""
        after = min(self.pending, default=1 << 62)
        ids = store.column(SQL["questions"], agent_id=waiter.agent_id, seen=self._seen, after=after)
        asked = [m.id for m in storage.get_all(store, ids[:20]) if self._is_cut_short_by(m)]
        if not asked:
            self._seen = history.last_id(store)
        return asked

    def _is_cut_short_by(self, question: Message) -> bool:
        if question.id in self.ids:
            return False
        # Any number of scripts wait as `human`, and each minds only those that it waits for.
        is_from_a_worker = bool(self.queue) and question.lane == delivery.ANSWER
        is_ours = question.to_agent != HUMAN or is_from_a_worker
        return question.from_agent in self._owing or (is_ours and question.status == "new")


class Waited(Reading):
    """The end of a wait. `messages` are the replies so far, then any question that cut it short."""

    def __init__(self, store: Store, waiter: Agent, progress: Progress, size: int | None) -> None:
        shown: list[Message] = [
            reply
            for message_id in sorted({*progress.ids, *progress.failed[:20]})
            for reply in history.replies(store, message_id)
            if reply.kind == "reply"
        ]
        questions = storage.get_all(store, progress.questions)
        lengths = ((m.id, len(m.body.encode())) for m in questions + shown)
        page = set(receive.fitting(lengths, size))
        self.unshown = [m.id for m in shown + questions if m.id not in page]
        """Those that an agent's tool result has no room for."""
        shown, questions = ([m for m in part if m.id in page] for part in (shown, questions))
        # Any number of scripts wait as `human`, and none of them should take the person's mail.
        readable = shown if waiter.agent_id == HUMAN else shown + questions
        unread = [m.id for m in readable if m.status == "new" and m.to_agent == waiter.agent_id]
        super().__init__(store, waiter, unread)
        taken = {message.id: message for message in self.messages}
        self.messages = [taken.get(message.id, message) for message in shown + questions]
        self.pending, self.failed = progress.pending, progress.failed
        self.left_in_queue = progress.left_in_queue
        self.interrupted = bool(questions)
        """A request to the caller ended the wait: answer it, then wait again."""
        self.timed_out = not progress.is_met and not questions
