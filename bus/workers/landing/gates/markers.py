"""Conflicts that a job has left unresolved."""

import re

from bus.workers.landing.gates.base import Change, Finding
from bus.workers.worktrees import changes, conflicts

# git always puts a label after these two. A line of "=" alone is also a heading's underline.
_MARKER = "^(<{7,}|>{7,}) "


def find(change: Change) -> list[Finding]:
    def count(blob: str) -> int:
        content = change.read(blob)
        return 0 if "\0" in content else len(re.findall(_MARKER, content, re.MULTILINE))

    sides = (
        e for e in change.all if e.path.endswith(conflicts.ENDINGS) and e.mode != changes.ABSENT
    )
    return [
        Finding.about(entry, "it is one side of a conflict; use it, then delete it")
        for entry in sides
    ] + [
        Finding.about(entry, "it has conflict markers")
        for entry in change.adding(_MARKER)
        if count(entry.id) > count(entry.old_id)
    ]
