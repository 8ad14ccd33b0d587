"""The board's cards, and what waits for the person.

Every `Bus` loads this module, so each method imports what it needs.
"""

from __future__ import annotations

from bus import hosts, text
from bus.agents import registry
from bus.agents.model import HUMAN
from bus.api.connection import Connection, Ref, check_limit, ids_of
from bus.errors import NotFoundError, RefusedError
from bus.messages import addressing, recovery
from bus.messages.model import Draft

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from bus.agents.model import Agent
    from bus.api.approvals import Approval
    from bus.cards.details import Details
    from bus.cards.graphs import Plans
    from bus.cards.listing import Filter
    from bus.cards.model import Card, Column, Moved
    from bus.cards.needs_user import Need
    from bus.hosts.events import Task
    from bus.messages.model import Message
    from bus.store.database import Transaction


class CardsApi(Connection):
    def cards(
        self, *, agent: str | None = None, project: str | None = None, limit: int = 50
    ) -> dict[Column, list[Card]]:
        """Returns the first `limit` cards of pending, in_progress, completed and cancelled."""
        from bus.cards import listing

        check_limit(limit)
        with self._recovered(everyone=True) as store:
            only = self._filter(agent, project)
            return listing.columns(store, self._tasks(), only, limit, self._without_held_words)

    def card_counts(
        self, *, agent: str | None = None, project: str | None = None
    ) -> dict[Column, int]:
        """Counts the cards of each column. It takes longer the more jobs are kept."""
        from bus.cards import listing

        with self._recovered(everyone=True) as store:
            return listing.counts(store, self._tasks(), self._filter(agent, project))

    def failed_jobs(self, *, agent: str | None = None, project: str | None = None) -> list[int]:
        """Returns the ids of the latest 2,000 failed jobs that `retry_cards` would take."""
        from bus.cards import listing

        with self._recovered(everyone=True) as store:
            return listing.failed(store, self._filter(agent, project))

    def project_names(self) -> list[str]:
        """Returns the projects by which cards can be filtered."""
        from bus.cards import listing

        with self.store.read() as store:
            return listing.project_names(store)

    def card(self, key: str | int) -> Card:
        """Returns one card, by its job's id or by its `key`."""
        return self.card_details(key).card

    def card_details(self, key: str | int) -> Details:
        """Returns a card with its whole result, its diff, its prerequisites and its children."""
        from bus.cards import details, listing
        from bus.hosts import events

        with self._recovered(everyone=True) as store:
            found = self._job_or_task(key)
            if isinstance(found, events.Task):
                [card] = listing.of_tasks(store, [found])
                return details.Details(card=card, prerequisites=[], children=[])
            return details.of_job(store, found, self._without_held_words)

    def plans(self) -> Plans:
        """Returns the current and recent groups of jobs that come after one another."""
        from bus.cards import graphs

        with self._recovered(everyone=True) as store:
            return graphs.current(store, self._without_held_words)

    def queue_names(self) -> list[str]:
        """Returns the name of each queue."""
        with self.store.read() as store:
            return [queue.agent_id.partition(":")[2] for queue in registry.queues(store)]

    def add_card(
        self,
        subject: str,
        description: str = "",
        *,
        agent: str | None = None,
        key: str | None = None,
    ) -> Card:
        """Makes a pending card, which nobody is told of. `agent` may be `queue:NAME`."""
        from bus.cards import listing, moves

        with self._as_person() as store:
            job = moves.add(store, subject, description, agent, key)
            return listing.of_job(store, self._get(job))

    def move_card(
        self, key: str | int, column: str, *, agent: str | None = None, seen: str | None = None
    ) -> Moved:
        """Instructs the agent concerned. On a move to in_progress, `agent` chooses who that is.

        With `seen`, the move is refused unless that is still the card's `version`.
        """
        from bus.cards import model, moves
        from bus.hosts import events

        with self._recovered(everyone=True):
            found = self._job_or_task(key)  # It may read many files, so not under the write lock.
        with self._as_person() as store:
            recovery.recover(store, everyone=True)
            if isinstance(found, events.Task):
                return moves.move_task(store, found, model.parse_column(column), agent, seen)
            return moves.move_job(store, self._get(found), model.parse_column(column), agent, seen)

    def retry_cards(self, seen: Mapping[int, str]) -> list[Moved]:
        """Retries jobs, each given with its card's `version`: all, or none if one has changed."""
        from bus.cards import moves

        with self._as_person() as store:
            recovery.recover(store, everyone=True)
            return [moves.retry(store, self._get(job), seen[job]) for job in sorted(seen)]

    def answer_if_open(
        self, message: Ref, body: str, *, fail: bool = False, key: str | None = None
    ) -> Message:
        """As `reply`, but refused once the question or job no longer awaits the person."""
        from bus.cards import mail

        with self._as_person() as store:
            draft = Draft(body=body, key=key)
            return self._get(mail.answer(store, self._get(message), draft, failed=fail))

    def cancel_if_still(self, message: Ref, state: str) -> None:
        """As `cancel`, but refused unless the board still shows the message in that state."""
        from bus.cards import mail

        with self._as_person() as store:
            mail.cancel(store, self._get(message), state)

    def needs(self, *, limit: int = 50, approvals: list[Approval] | None = None) -> list[Need]:
        """Lists what waits for the person, the most pressing first.

        Given what `approvals()` returned, it lists those in place of the notices about them.
        """
        from bus.cards import needs_user

        check_limit(limit)
        asked = None if approvals is None else list(map(_need_of, approvals))
        with self._recovered(everyone=True) as store:
            return needs_user.current(store, self._live(), asked, limit, self._without_held_words)

    def dismiss(self, *messages: Ref) -> None:
        """Marks the person's own mail as read, and failed jobs as seen. Others are left alone."""
        from bus.cards import needs_user

        with self._as_person() as store:
            needs_user.dismiss(store, [self._get(message) for message in ids_of(messages)])

    def _as_person(self) -> Transaction:
        if self._identify() != HUMAN:
            raise RefusedError(f"the board is the person's; {self.me.name} can use `bus send`")
        return self._write()

    def _filter(self, agent: str | None, project: str | None) -> Filter:
        from bus.cards import listing

        return listing.Filter(
            self.store, addressing.one(self.store, agent) if agent else None, project
        )

    def _tasks(self) -> list[Task]:
        live = self._live()
        return [
            task
            for name in hosts.MARKERS
            for task in hosts.get(name).tasks([agent for agent in live if agent.host == name])
        ]

    def _live(self) -> list[Agent]:
        return [self._as_it_is(agent) for agent in registry.listed(self.store)]

    def _job_or_task(self, key: str | int) -> Message | Task:
        key = str(key)
        if key.isdecimal() and len(key) < 20:
            if (job := self._get(int(key))).is_job:
                return job
        elif task := next((task for task in self._tasks() if task.key == key), None):
            return task
        raise NotFoundError(
            f"no card {text.line(key, 80)!r}; only a job or a live session's task has one"
        )


def _need_of(approval: Approval) -> Need:
    from bus.cards.needs_user import Need

    is_dialog = approval.kind == "dialog"
    return Need(
        kind="held" if approval.kind == "mail" else approval.kind,
        agent=approval.agent,
        words=text.line(approval.words),
        message=approval.id,
        ts=approval.ts,
        is_job=approval.job == approval.id,
        job=approval.job if is_dialog else None,
        to=approval.to,
    )
