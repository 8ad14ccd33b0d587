"""The gates. Each looks at a job's change, and returns what keeps it from landing as it is.

Those that are listed here need only the change. The lander asks the others itself.
"""

from bus.workers.landing.gates import large_files, links, markers, overwrites, secrets
from bus.workers.landing.gates.base import Change, Finding

_GATES = (markers.find, links.find, secrets.find, overwrites.find, large_files.find)


def findings(change: Change) -> list[Finding]:
    return [finding for gate in _GATES for finding in gate(change)]
