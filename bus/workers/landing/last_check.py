"""Checks a branch's tip once more in a fresh folder, since a warm one can hide a missing file."""

from collections.abc import Callable
from typing import Any

from bus.workers.landing import branches, staging
from bus.workers.landing.terms import LandingTerms


def is_due(terms: LandingTerms) -> bool:
    return bool(terms.check and terms.into and branches.unconfirmed_tip(terms))


def run(terms: LandingTerms, env: dict[str, str], look: Callable[[], None]) -> dict[str, Any]:
    """Returns the `commit`, whether it `passed`, and the end of the `output`."""
    with staging.turn(terms, env, look) as stage:
        tip = branches.tip(terms)
        stage.remove()
        if (result := stage.check(tip, tip)).passed:
            branches.confirm(terms, tip)
    return {"commit": tip, "passed": result.passed, "output": result.output}
