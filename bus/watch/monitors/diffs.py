"""Lists the lines that differ between two texts, in linear time."""

import difflib
import re
from collections import Counter

_CONTEXT = 2
_ALIGNED = 1000  # Lines. Aligning takes quadratic time, so more are only sorted into gone and new.
_WIDTH = 300
_PIECE = re.compile(rf"[^>,;.]{{1,{_WIDTH}}}[>,;.]?|.")


def _lines(words: str) -> list[str]:
    """Splits text into lines, and long lines into pieces, so that a minified page can be diffed."""
    return [
        piece
        for line in words.splitlines()
        for piece in ([line] if len(line) <= _WIDTH else _PIECE.findall(line))
    ]


def _shared(old: list[str], new: list[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    same = next((index for index, (a, b) in pairs if a != b), min(len(old), len(new)))
    return max(0, same - _CONTEXT)


def between(before: str, after: str) -> list[str]:
    old, new = _lines(before), _lines(after)
    if old == new and before != after:
        return ["(only line endings or the final newline differ)"]
    start = _shared(old, new)
    old, new = old[start:], new[start:]
    end = _shared(old[::-1], new[::-1])
    old, new = old[: len(old) - end], new[: len(new) - end]
    if max(len(old), len(new)) > _ALIGNED:
        gone, come = Counter(old) - Counter(new), Counter(new) - Counter(old)
        lines = [f"-{line}" for line in gone.elements()] + [f"+{line}" for line in come.elements()]
        return lines or ["(the same lines, in another order)"]
    hunks = list(difflib.unified_diff(old, new, n=_CONTEXT, lineterm=""))[3:]
    return ["..." if line.startswith("@@") else line for line in hunks]
