"""The globs of a MONITOR.md: `*`, `?`, `[a-z]`, `{a,b}` and `**`. wcmatch does the matching."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property, partial
from itertools import accumulate, islice
from pathlib import PurePath
from unicodedata import normalize

from wcmatch import glob

_MOST_ALTERNATIVES = 256
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")


def _alternatives(pattern: str) -> Iterator[str]:
    """Expands `{a,b}`, before wcmatch does, since each choice can have its own base."""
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
    """Tests absolute paths. Wildcards skip names that start with a dot, unless `hidden`."""

    def __init__(self, patterns: Iterable[str], folder: str, *, hidden: bool = False) -> None:
        flags = glob.GLOBSTAR | glob.CASE | (glob.DOTGLOB if hidden else 0)
        self._compile = cache(partial(_regex, flags))
        self._names: dict[str, list[str]] = {}
        """The last part of each pattern, by the part before it."""
        self.bases: dict[str, bool] = {}
        """The folder where each pattern's wildcards start, and whether they reach below it."""
        self.named: dict[str, None] = {}
        """Each base, and each path that a pattern with no wildcard names."""
        for pattern in (each for given in patterns for each in _alternatives(given)):
            names = PurePath(pattern + "**" if pattern.endswith("/") else pattern).parts or (".",)
            plain = next((i for i, name in enumerate(names) if _is_wild(name)), len(names) - 1)
            start, rest = os.path.expanduser(PurePath(*names[:plain])), "/".join(names[plain:])
            base = os.path.normpath(os.path.join(folder, start))
            self.bases[base] = self.bases.get(base, False) or names[plain:-1] != () or rest == "**"
            self.named[base] = None
            if not _is_wild(rest):
                self.named[os.path.normpath(os.path.join(base, rest))] = None
            whole = glob.escape(base.rstrip("/")) + "/" + rest.replace("\\", "\\\\")
            above, _, name = _composed(whole + "/*" * (names[-1] == "**")).rpartition("/")
            self._names.setdefault(above, []).append(name)

    def names_in(self, folder: str) -> Callable[[str], bool]:
        """Returns a test for the names in a folder. That is faster than testing whole paths."""
        path, here = _composed(os.path.join(folder, "")), list[str]()
        for above, names in self._names.items():
            here += names if self._compile(above + "/").fullmatch(path) else []
        match = self._compile(*here).fullmatch
        return lambda name: bool(match(_composed(name)))

    def matches(self, path: str) -> bool:
        folder, name = os.path.split(path)
        return bool(name) and self.names_in(folder)(name)

    def covers(self, path: str) -> bool:
        """Whether the path matches, or a folder above it does."""
        return any(self.matches(str(above)) for above in (path, *PurePath(path).parents))

    def may_match_below(self, folder: str) -> bool:
        """Whether a walk needs to enter this folder."""
        return bool(self._ways_in.fullmatch(_composed(os.path.join(folder, ""))))

    @cached_property
    def _ways_in(self) -> re.Pattern[str]:
        steps = ([f"{name}/" for name in above.split("/")] for above in self._names)
        return self._compile(*(start for each in steps for start in accumulate(each)))


def _regex(flags: int, *patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(glob.translate(patterns, flags=flags, limit=0)[0]))


# A keyboard types an accented letter as one character, and macOS often stores two.
_composed = partial(normalize, "NFC")


def _is_wild(name: str) -> bool:
    return any(sign in name for sign in "*?[")
