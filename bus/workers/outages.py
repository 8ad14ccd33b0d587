"""Tells an outage, which pauses a pool, from a job whose every request fails as if in one."""

from bus.agents.model import Agent
from bus.messages import children, places, storage, tries
from bus.store.database import Store

_AFTER_ANOTHER = 2  # Turns that must fail after another job has gone through.


class Outages:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._limited: dict[int, Agent] = {}
        self._gives_up_at: dict[int, int] = {}
        """By job, the count of failed turns that ends its try. Set once a later job is done."""

    @property
    def is_for_all(self) -> bool:
        """Whether to start nothing. Beside one child that keeps failing, another is tried."""
        failures = [agent.outages for agent in self._limited.values()]
        return len(failures) > 1 or any(count < places.OUTAGES_ALONE for count in failures)

    def note_success(self, began: int) -> None:
        """Takes note of a job that is done, and whose child was started at that time."""
        for job, agent in self._limited.items():
            if agent.limited_since < began:
                self._gives_up_at.setdefault(job, agent.outages + _AFTER_ANOTHER)

    def look(self, limited: dict[int, Agent]) -> None:
        """`limited` has the children that cannot reach their model, by job."""
        self._limited = limited
        for job, agent in limited.items():
            if job in self._gives_up_at and agent.outages >= self._gives_up_at[job]:
                self._gives_up_at[job] = places.OUTAGES_ALONE  # For its later tries.
                self._end_try(job, agent)

    def _end_try(self, number: int, agent: Agent) -> None:
        with self._store.write() as store:
            job = storage.get(store, number)
            child = children.if_working_on(store, job, agent.agent_id)
            if child and not child.given_up and job.is_claimed_by(agent):
                why = "its requests kept failing while other jobs' did not"
                tries.take_back(store, job, "put_back", why)
