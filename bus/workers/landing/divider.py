"""Decides how many jobs share the next check. It never decides whether one may land.

A batch that fails is halved until the job at fault is alone. That takes several checks, so when
failures are common, batches shrink to half as many jobs as pass between two of them.
"""

from collections import deque

_REMEMBERED = 32


class Divider:
    def __init__(self) -> None:
        self._suspects: set[int] = set()
        """The jobs of the last batch that failed, less those that have passed since."""
        self._results: deque[bool] = deque(maxlen=_REMEMBERED)
        """Whether each of the latest jobs passed."""

    def most(self, line: list[int], limit: int) -> int:
        self._suspects &= {*line}
        if self._suspects:
            limit = min(limit, len(self._suspects) // 2)
        if (failures := self._results.count(False) + bool(self._suspects)) > 1:
            limit = min(limit, self._results.count(True) // (2 * failures))
        return max(1, limit)

    def note(self, jobs: list[int], *, passed: bool) -> None:
        if passed:
            self._suspects -= {*jobs}
            self._results.extend([True] * len(jobs))
        elif len(jobs) > 1:
            self._suspects = {*jobs}
        else:
            self._suspects = set()
            self._results.append(False)
