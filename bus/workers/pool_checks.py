"""The checks that a pool runs for no job: before its first child, after a failure, and last."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from bus.system import environment
from bus.workers.landing import branches, first_check, last_check, staging
from bus.workers.options import Terms


class PoolChecks:
    def __init__(self, terms: Terms, tell: Callable[[str], None], look: Callable[[], None]) -> None:
        """`tell` says that a check begins. `look` ends one by raising `InterruptedError`."""
        self._terms, self._tell, self._look = terms, tell, look
        self.failed_start: dict[str, Any] | None = None

    def start_passes(self) -> bool:
        """Checks where the work starts, before any job has begun."""
        terms = self._terms
        commit = branches.tip(terms) if terms.into else terms.base
        if not first_check.is_due(terms, commit):
            return True
        self._tell("running the check once, before any child starts")
        with suppress(InterruptedError):
            self.failed_start = first_check.run(
                terms, commit, environment.for_program(), self._look
            )
            return not self.failed_start
        return False

    def folder_passes(self) -> bool:
        """Checks the folder that the children share. Returns False if that is interrupted too."""
        with (
            suppress(InterruptedError),
            staging.turn(self._terms, environment.for_program(), self._look) as stage,
        ):
            return stage.check_in_place().passed
        return False

    def of_the_tip(self) -> dict[str, Any] | None:
        """Checks what has landed in a fresh folder, if that is due."""
        if last_check.is_due(self._terms):
            self._tell(f"checking {self._terms.into} once more, in a fresh folder")
            with suppress(InterruptedError):
                return last_check.run(self._terms, environment.for_program(), self._look)
        return None
