"""The gates. Each looks at a job's change, and returns what keeps it from landing as it is."""

from bus.workers.landing.gates import large_files, links, markers, overwrites, secrets
from bus.workers.landing.gates.base import Change, Finding

_GATES = (markers.find, links.find, secrets.find, overwrites.find, large_files.find)


def findings(root: str, base: str, commit: str) -> list[Finding]:
    change = Change(root, base, commit)
    return [finding for gate in _GATES for finding in gate(change)]
