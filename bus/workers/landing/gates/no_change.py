"""A job that says it is done, and has changed nothing."""

from bus.workers.landing.gates.base import Change, Finding


def find(change: Change) -> list[Finding]:
    return [] if change.all else [Finding("", "", "it changes nothing", question="no_change")]
