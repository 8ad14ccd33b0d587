"""Marks up a sender's text as a tree of plain data, from which the page builds its nodes.

The tree holds every character of the text, in order, and nothing else. Someone may say yes to what
is shown, and a star, a number or an indent may be what matters. So Markdown only chooses a font.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from bus import text

Node = str | dict[str, Any]
"""Text, or a `tag` with its `text`."""

_LONGEST = 100_000  # Characters. More would make too many nodes.
_PATCH = re.compile(r"diff --git |--- .*\n\+\+\+ ")
_BLOCK = re.compile(
    r"^(?P<fenced>[ \t]*(?P<fence>`{3,}+|~{3,}+)[^`\n]*\n"
    r"(?s:.*?)(?:^[ \t]*(?P=fence)[`~]*[ \t]*$\n?|\Z))"
    r"|^(?P<table>(?:[ \t]*\|.*\n)+[ \t]*\|.*\n?)"
    # A paragraph with an indented line is likely to be code, unless it is a list.
    r"|(?:\A|(?<=\n\n))(?P<indented>(?:[^-*+\d\s`~#].*\n)*+(?:  |\t).*\n?(?:[^`~\n].*\n?)*)"
    r"|^(?P<heading>#{1,6} .+)",
    re.MULTILINE,
)
_INLINE = re.compile(
    r"(?P<code>`[^`\n]{1,500}`)"
    r"|(?<![^\s(])(?P<strong>\*\*\w[^*`\n]{0,300}\*\*)(?![\w/*])"
    r"|(?<![A-Za-z0-9])(?P<link>https?://(?:[\w!#$%&+,./:;=?@~-]|\([\w.,%-]*\))*"
    r"(?:[\w/=-]|\([\w.,%-]*\)))"
)


def tree(source: str) -> list[Node]:
    source = text.visible(source)
    return [source] if len(source) > _LONGEST else _parsed(source)


@lru_cache(512)
def _parsed(source: str) -> list[Node]:
    if _PATCH.match(source):
        return [{"tag": "diff", "text": source}]
    nodes: list[Node] = []
    for block in _marked(_BLOCK, source):
        if isinstance(block, str):
            nodes += _marked(_INLINE, block)
        else:
            first, _, rest = block["text"].partition("\n")
            is_diff = first.strip("`~ \t") in ("diff", "patch") or _PATCH.match(rest)
            nodes.append(block | {"tag": "diff"} if block["tag"] == "fenced" and is_diff else block)
    return nodes


def _marked(pattern: re.Pattern[str], source: str) -> Iterator[Node]:
    """Yields the text between the matches, and each match under the name of its group."""
    end = 0
    for match in pattern.finditer(source):
        yield from filter(None, [source[end : match.start()]])
        yield {"tag": match.lastgroup, "text": match[0]}
        end = match.end()
    yield from filter(None, [source[end:]])
