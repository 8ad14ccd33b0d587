"""The board's cards, and what waits for the person.

`bus send` loads this module with the rest of `Bus`, so each method imports what it needs.
"""

from __future__ import annotations

from bus import hosts, text
from bus.agents import registry
from bus.agents.model import HUMAN
from bus.api.connection import Connection, Ref, check_limit, ids_of
from bus.errors import NotFoundError, RefusedError
from bus.messages import addressing, recovery

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.agents.model import Agent
    from bus.cards.model import Card, Column, Moved
    from bus.cards.needs_user import Need
    from bus.hosts.base import Task
    from bus.messages.model import Message
    from bus.store.database import Transaction


class CardsApi(Connection):
    def cards(
        self, *, agent: str | None = None, project: str | None = None, limit: int = 50
    ) -> dict[Column, list[Card]]:
        """Returns the first `limit` cards of pending, in_progress, completed and cancelled."""
        from bus.cards import listing, model

        check_limit(limit)
        with self._recovered(everyone=True) as store:
            among = [addressing.one(store, agent)] if agent else None
            if project:
                among = among or registry.listed(store, everyone=True)
                among = [one for one in among if model.project_of(one) == project]
            return listing.columns(store, self._tasks(), among, limit)

    def card(self, key: str | int) -> Card:
        """Returns one card, by its job's id or by its `key`."""
        from bus.cards import listing
        from bus.hosts import base

        with self._recovered(everyone=True) as store:
            found = self._job_or_task(key)
            if isinstance(found, base.Task):
                return listing.of_tasks(store, [found])[0]
            return listing.of_job(store, found)

    def add_card(self, subject: str, description: str = "", *, agent: str | None = None) -> Card:
        """Makes a pending card, which nobody is told of. `agent` may be `queue:NAME`."""
        from bus.cards import listing, moves

        with self._as_person() as store:
            return listing.of_job(store, self._get(moves.add(store, subject, description, agent)))

    def move_card(self, key: str | int, column: str, *, agent: str | None = None) -> Moved:
        """Instructs the agent concerned. On a move to in_progress, `agent` chooses who that is."""
        from bus.cards import model, moves
        from bus.hosts import base

        with self._recovered(everyone=True):
            found = self._job_or_task(key)  # It may read many files, so not under the write lock.
        with self._as_person() as store:
            recovery.recover(store, everyone=True)
            if isinstance(found, base.Task):
                return moves.move_task(store, found, model.parse_column(column), agent)
            return moves.move_job(store, self._get(found), model.parse_column(column), agent)

    def needs(self, *, limit: int = 50) -> list[Need]:
        """Lists what waits for the person, the most pressing first."""
        from bus.cards import needs_user

        check_limit(limit)
        with self._recovered(everyone=True) as store:
            return needs_user.current(store, self._live(), limit)

    def dismiss(self, *messages: Ref) -> None:
        """Marks the person's own mail as read, and failed jobs as seen. Others are left alone."""
        from bus.cards import needs_user

        with self._as_person() as store:
            needs_user.dismiss(store, [self._get(message) for message in ids_of(messages)])

    def _as_person(self) -> Transaction:
        if self._identify() != HUMAN:
            raise RefusedError(f"the board is the person's; {self.me.name} can use `bus send`")
        return self._write()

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
