"""Globs as MONITOR.md means them: `*`, `?`, `[a-z]`, `{a,b}` and `**`.

A path is matched one name at a time, so a walk knows which folders it need not enter.
"""

import fnmatch
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import PurePath

_MOST_ALTERNATIVES = 256
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")

# A plain name, a name with wildcards, or None for `**`.
_Step = str | re.Pattern[str] | None
Rest = frozenset[tuple[_Step, ...]]
"""What each pattern has still to match, below some path."""


def _alternatives(pattern: str) -> Iterator[str]:
    if found := _BRACES.search(pattern):
        for choice in found[1].split(","):
            yield from _alternatives(pattern[: found.start()] + choice + pattern[found.end() :])
    else:
        yield pattern


def check(pattern: str) -> str:
    if pattern.startswith("!") or re.search(r"[?*+@!]\(", pattern):
        raise ValueError("negation and extended globs are not supported; use `ignore` or {a,b}")
    if re.match(r"~[^/]", pattern):
        raise ValueError("~user is not supported; write ~/ or the full path")
    if pattern.count("{") > 32 or any(islice(_alternatives(pattern), _MOST_ALTERNATIVES, None)):
        raise ValueError(f"has over {_MOST_ALTERNATIVES} alternatives; use a wildcard")
    return pattern


class Globs:
    def __init__(self, patterns: Iterable[str], folder: str, *, hidden: bool = False) -> None:
        """Wildcards pass over names that start with a dot, unless `hidden`."""
        self._hidden = hidden
        self.bases: dict[str, bool] = {}
        """The folder where each pattern's wildcards start, and whether they reach below it."""
        self.named: dict[str, None] = {}
        """Each base, and each path that a pattern with no wildcard names."""
        whole: list[tuple[_Step, ...]] = []
        for pattern in (each for given in patterns for each in _alternatives(given)):
            names = PurePath(pattern + "**" if pattern.endswith("/") else pattern).parts or (".",)
            plain = next((i for i, name in enumerate(names) if _is_wild(name)), len(names) - 1)
            start = os.path.expanduser(PurePath(*names[:plain]))
            base = os.path.normpath(os.path.join(folder, start))
            steps = [self._step(_composed(name)) for name in names[plain:]]
            self.bases[base] = self.bases.get(base, False) or len(steps) > 1 or None in steps
            self.named[base] = None
            if not _is_wild(names[plain]):
                self.named[os.path.normpath(os.path.join(base, names[plain]))] = None
            whole.append((*PurePath(_composed(base)).parts, *steps))
        self._whole = frozenset(whole)

    def _step(self, name: str) -> _Step:
        if name == "**":
            return None
        if not _is_wild(name):
            return name
        guard = "" if self._hidden or name.startswith(".") else r"(?!\.)"
        return re.compile(guard + fnmatch.translate(name.replace("[^", "[!")))

    def at(self, path: str) -> Rest:
        rest = self._whole
        for name in PurePath(path).parts:
            rest = self.below(rest, name)
        return rest

    def below(self, rest: Rest, name: str) -> Rest:
        found, name = [], _composed(name)
        for steps in rest:
            while steps and steps[0] is None:
                if self._hidden or name[0] != ".":
                    found += [steps, ()] if len(steps) == 1 else [steps]
                steps = steps[1:]
            if steps and (step := steps[0]) is not None:
                is_match = step == name if isinstance(step, str) else step.match(name)
                found += [steps[1:]] if is_match else []
        return frozenset(found)

    def covers(self, path: str) -> bool:
        """The path matches, or a folder above it does."""
        return any(matches(self.at(str(above))) for above in (path, *PurePath(path).parents))


def _composed(name: str) -> str:
    """A keyboard types an accented letter as one character, and macOS often stores two."""
    return unicodedata.normalize("NFC", name)


def _is_wild(name: str) -> bool:
    return any(sign in name for sign in "*?[")


def matches(rest: Rest) -> bool:
    return () in rest


def goes_on(rest: Rest) -> bool:
    return any(rest)
