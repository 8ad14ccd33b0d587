"""Tells a pool when tries that fail in a row are not their jobs' fault, so that it should stop."""

import time
from dataclasses import dataclass

from bus.agents import registry
from bus.agents.model import SYSTEM
from bus.messages import candidates, children, states, storage, tries
from bus.messages.model import Message
from bus.store.database import Store

_IN_A_ROW = 3
_PAUSE = 2  # Seconds, for each child in a row that could not start.
_TIME_TO_UPDATE = 300  # Seconds for which a host that has worked may fail to start.


@dataclass
class _Error:
    job: int
    at: int
    words: str
    is_spent: bool


class Streaks:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._broken = self._not_started = 0
        self._pause_ends = self._patience_ends = 0.0
        self._has_worked = False
        self._errors: list[_Error] = []
        """Tries that ended in an error. One of no known kind has been given back, for now."""

    @property
    def suspects(self) -> list[int]:
        """The job of each such try. Others go first: if those work, the error was the job's."""
        return [error.job for error in self._errors]

    @property
    def is_pausing(self) -> bool:
        """Whether a child has just failed to start. A host that is updating itself is soon back."""
        return time.monotonic() < self._pause_ends

    def note(self, job: Message, *, is_unspent: bool) -> str | None:
        """Takes note of a try that has ended. Returns why the pool should stop, if it should."""
        with self._store.read() as store:
            child, candidate = children.of_job(store, job.id), candidates.of(store, job.id)
            agent = child and registry.find(store, child.agent_id)
        if child and child.error and job.status in ("new", "failed"):
            self._errors.append(_Error(job.id, store.now, child.error, not is_unspent))
            return self._why_to_stop() if len({*self.suspects}) >= _IN_A_ROW else None
        if agent and not is_unspent and job.status != "cancelled":
            self._charge(job.id, agent.activity_at)
        check = (job.report or {}).get("check") or {}
        if not job.is_unfinished:
            is_suspect = check.get("base_fails") or check.get("base_unknown")
            self._broken = self._broken + 1 if job.status == "failed" and is_suspect else 0
        self._not_started = self._not_started + 1 if is_unspent and not candidate else 0
        now = time.monotonic()
        self._pause_ends = now + _PAUSE * self._not_started
        self._has_worked |= job.status == "done"
        if self._has_worked and self._not_started == 1:
            self._patience_ends = now + _TIME_TO_UPDATE
        if self._broken >= _IN_A_ROW:
            where = "on the base too" if check.get("base_fails") else "and may be broken"
            return f"the check fails {where}, for {_IN_A_ROW} jobs in a row; mend it"
        if self._not_started >= _IN_A_ROW and now >= self._patience_ends:
            return f"{self._not_started} children in a row could not work: {job.note}"
        return None

    def same_error(self) -> str | None:
        """Returns why the pool should stop, if no job but the suspects is left to try."""
        given_back = [error for error in self._errors if not error.is_spent]
        return self._why_to_stop() if len(given_back) >= _IN_A_ROW else None

    def _why_to_stop(self) -> str:
        return f"{len(self._errors)} tries in a row ended in an error: {self._errors[-1].words}"

    def _charge(self, working: int, answered_at: int) -> None:
        """The job `working` got an answer, so earlier errors were their jobs' own. Counts those."""
        earlier = [error for error in self._errors if error.at <= answered_at]
        self._errors = self._errors[len(earlier) :]
        for error in (each for each in earlier if each.job != working and not each.is_spent):
            with self._store.write() as store:
                if [job for job in storage.get_all(store, [error.job]) if job.status == "new"]:
                    states.assign(store, error.job, registry.get(store, SYSTEM))
                    why = f"its turn failed while other jobs' did not ({error.words})"
                    tries.put_back(store, storage.get(store, error.job), why, is_seen=True)
