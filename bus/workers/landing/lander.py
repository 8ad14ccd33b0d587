"""Takes a line's candidates through their gates and their check, and moves their branch.

1. It acts only on records, and on commits. A row says no more than whose turn it is.
2. The branch moves only to a commit that has passed the check, from the tip that it was made for.
3. The jobs that wait are stacked, and the top is checked once. It never waits for more.
4. A job is blamed only by a check in which it stood alone on the tip. If the trouble is the
   branch's or bus's, it stalls.
5. A commit is recorded before the branch moves to it, and the job ends in the same transaction
   as the move. So the lander can be killed at any moment, and no job lands twice or once cancelled.
"""

from collections.abc import Iterator

from bus.messages import candidates, children, storage
from bus.store.database import Store
from bus.workers.commands import Result
from bus.workers.landing import record as records
from bus.workers.landing import staging, unbatched
from bus.workers.landing.batch import Batch
from bus.workers.landing.divider import Divider
from bus.workers.landing.landing import Landing, stalling


class Lander:
    def __init__(self, store: Store, line: str, env: dict[str, str]) -> None:
        self._store, self._line, self._env = store, line, env
        self._divider = Divider()
        self._failing: dict[str, Result] = {}
        """The tips and bases on which the check has failed."""

    def step(self) -> bool:
        """Deals with the oldest job that can go on, and with those that share its check.

        Returns False if all that are left have to wait for their branch.
        """
        has_to_wait, landings = False, self._in_turn()
        for first in landings:
            with stalling([first]):
                if not first.is_admitted():
                    continue
                if not first.terms.into:
                    unbatched.decide(first, self._env)
                elif first.waits_for_its_branch():
                    has_to_wait = True
                    continue
                else:
                    self._land(first, landings)
            return True
        return not has_to_wait

    def _land(self, first: Landing, others: Iterator[Landing]) -> None:
        members = [first]

        def look() -> None:  # A job that is withdrawn voids the check of its whole batch.
            for member in members:
                member.look()

        with stalling(members), staging.turn(first.terms, self._env, look) as stage:
            batch = Batch(stage, members)
            if not batch.start():
                return
            most = 1 if first.must_be_alone else self._divider.most(self._jobs(), first.terms.batch)
            while len(members) < most and (other := next(others, None)):
                if other.may_share_a_check_with(first):
                    with stalling([other]):
                        if other.is_admitted():
                            batch.add(other)
            is_news, jobs = not first.must_be_alone, [each.job for each in members]
            has_passed = batch.check()
            if is_news:
                self._divider.note(jobs, passed=has_passed)
            if has_passed:
                batch.land()

    def _jobs(self) -> list[int]:
        with self._store.read() as store:
            return candidates.in_line(store, self._line)

    def _in_turn(self) -> Iterator[Landing]:
        """Yields each job of the line once, the oldest first, and any that join meanwhile."""
        seen: set[int] = set()
        while new := [job for job in self._jobs() if job not in seen]:
            seen.update(new)
            yield from filter(None, map(self._start, new))

    def _start(self, job: int) -> Landing | None:
        with self._store.write(durable=False) as store:
            if job not in candidates.in_line(store, self._line):
                return None
            record, child = records.of(store, storage.get(store, job)), children.of_job(store, job)
            if not (record and record.work and record.line == self._line and child) or child.stop:
                candidates.remove(store, job)
                return None
            candidates.change(store, job, "start")
            return Landing(store, record, self._failing)
