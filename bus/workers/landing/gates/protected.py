"""Changes to what defines the check, or an agent's rights."""

import difflib

from bus import text
from bus.system import host_lists
from bus.workers import project
from bus.workers.landing.gates.base import Change, Finding, matcher
from bus.workers.landing.runs import Parts, parts_of
from bus.workers.landing.terms import LandingTerms

_LONGEST_DIFF = 3000


def find(change: Change, terms: LandingTerms) -> list[Finding]:
    is_protected = matcher(_defaults() if terms.protect is None else terms.protect)
    found = [
        _finding(path, "it is protected", change.read(entry.old_id), change.read(entry.id))
        for path, entry in change.by_path.items()
        if is_protected(path)
    ]
    return found + (_in_commands(change, terms) if terms.protect is None else [])


def _defaults() -> list[str]:
    return [project.SETTINGS, project.INCLUDE, *host_lists.words("protected")]


def _in_commands(change: Change, terms: LandingTerms) -> list[Finding]:
    def at(commit: str) -> Parts:
        commands = [(terms.check, terms.subfolder), (terms.setup, "")]
        return parts_of(change.root, commit, [(words, place) for words, place in commands if words])

    old, new, found = at(change.base), at(change.commit), []
    for key in sorted(old.keys() | new.keys()):
        (path, part), before, after = key, old.get(key, ""), new.get(key, "")
        if before != after and any(f"{each}/".startswith(f"{path}/") for each in change.by_path):
            found.append(
                _finding(path, f"{part} decides what the check or setup runs", before, after)
            )
    return found


def _finding(path: str, fault: str, old: str, new: str) -> Finding:
    lines = [*difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm="")][2:]
    diff = text.visible(text.storable("\n".join(lines)))
    diff = diff if len(diff) <= _LONGEST_DIFF else f"{diff[:_LONGEST_DIFF]}\n(cut here)"
    return Finding(path, text.storable(new), fault, question="protected", diff=diff)
