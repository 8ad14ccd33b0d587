"""Tells a pool when tries that fail in a row are not their jobs' fault, so that it should stop."""

from dataclasses import dataclass

from bus.agents import registry
from bus.agents.model import SYSTEM
from bus.messages import candidates, children, states, storage, tries
from bus.messages.model import Message
from bus.store.database import Store

_IN_A_ROW = 3


@dataclass
class _Error:
    job: int
    at: int
    words: str


class Streaks:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._broken = self._not_started = 0
        self._errors: list[_Error] = []
        """Tries that ended in an error of no known kind. Each has been given back, for now."""

    @property
    def suspects(self) -> list[int]:
        """The jobs of those tries, once for each. Other jobs go first, to tell if it is them."""
        return [error.job for error in self._errors]

    def note(self, job: Message, *, is_unspent: bool) -> str | None:
        """Takes note of a try that has ended. Returns why the pool should stop, if it should."""
        with self._store.read() as store:
            child, candidate = children.of_job(store, job.id), candidates.of(store, job.id)
            agent = child and registry.find(store, child.agent_id)
        if child and child.error and job.status == "new":
            self._errors.append(_Error(job.id, store.now, child.error))
            return self.same_error() if len({*self.suspects}) >= _IN_A_ROW else None
        if agent and not is_unspent and job.status != "cancelled":
            self._charge(job.id, agent.activity_at)
        check = (job.report or {}).get("check") or {}
        if not job.is_unfinished:
            is_suspect = check.get("base_fails") or check.get("base_unknown")
            self._broken = self._broken + 1 if job.status == "failed" and is_suspect else 0
        self._not_started = self._not_started + 1 if is_unspent and not candidate else 0
        if self._broken >= _IN_A_ROW:
            where = "on the base too" if check.get("base_fails") else "and may be broken"
            return f"the check fails {where}, for {_IN_A_ROW} jobs in a row; mend it"
        if self._not_started >= _IN_A_ROW:
            return f"{_IN_A_ROW} children in a row could not work: {job.note}"
        return None

    def same_error(self) -> str | None:
        """Returns why the pool should stop, if no job but the suspects is left to try."""
        if len(self._errors) < _IN_A_ROW:
            return None
        return f"{len(self._errors)} tries in a row ended in an error: {self._errors[-1].words}"

    def _charge(self, working: int, answered_at: int) -> None:
        """Spends the tries that failed before the model answered for the job `working`."""
        earlier = [error for error in self._errors if error.at <= answered_at]
        self._errors = self._errors[len(earlier) :]
        for error in (each for each in earlier if each.job != working):
            with self._store.write() as store:
                if [job for job in storage.get_all(store, [error.job]) if job.status == "new"]:
                    states.assign(store, error.job, registry.get(store, SYSTEM))
                    why = f"its turn failed while other jobs' did not ({error.words})"
                    tries.put_back(store, storage.get(store, error.job), why, is_seen=True)
