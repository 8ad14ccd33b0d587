"""Reading a night's work, and taking some of it out."""

from __future__ import annotations

from bus.api.connection import Connection
from bus.errors import UsageError
from bus.messages import history, planned, reports
from bus.system import folders

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bus.api.connection import Ref
    from bus.workers.morning.account import Review
    from bus.workers.morning.rejecting import Rejected


class MorningApi(Connection):
    def review(self, branch: str | None = None) -> Review:
        """Accounts for the work on a branch since its last merge: by default the last pool's."""
        from bus.workers.morning import account

        with self._recovered() as store:
            return account.of(store, folders.absolute(), branch)

    def reviews(self) -> list[Review]:
        """As `review`, for the branches of the last two weeks in all projects, the latest first."""
        from bus.workers.morning import account

        with self._recovered() as store:
            return account.of_recent_nights(store)

    def last_night(self) -> int | None:
        """Returns when a pool that lands work last began or ended."""
        with self.store.read() as store:
            return next((ts for _, _, ts in planned.latest_branches(store, 1)), None)

    def review_job(self, job: Ref) -> dict[str, Any]:
        """Returns its last try's `brief`, child's `words`, `flags`, `reviews` and `diff`."""
        from bus.messages import diffs, plans

        with self._recovered() as store:
            if not (found := self._get(job)).is_job:
                raise UsageError(f"#{found.id} is no job; use `bus show {found.id}`")
            [found] = self._without_held_words(plans.latest_tries(store, [found]))
            outcome, diff = history.outcome_of(store, found.id), diffs.of(store, found.id)
        report = found.report or {}
        is_cut = diff and diff.is_cut
        return {
            "id": found.id,
            "subject": found.preview(100),
            "status": "rejected" if "rejected" in report else found.status,
            "brief": found.body,
            "words": "\n\n".join(report.get("replies", ())) or (outcome and outcome.body),
            "summary": reports.summary(report, None),
            "flags": report.get("flags", {}),
            "reviews": report.get("reviews", []),
            "diff": (diff.patch if diff else "")
            + ("\n(Not all is shown. git has the rest.)" if is_cut else ""),
        }

    def reject(
        self, job: Ref, why: str | None = None, *, with_dependents: bool = False, redo: bool = False
    ) -> Rejected:
        """Takes a landed job out by a checked revert. Only the person can."""
        from bus.workers.morning import rejecting

        found = self._get(job)
        return rejecting.reject(self.store, found, why, with_dependents=with_dependents, redo=redo)
