"""Turns Markdown into a tree of plain data, from which the page builds its nodes.

No HTML is made, so none can run. Rules that fetch, hide or rewrite a sender's text are off.
"""

import re
from collections import Counter
from functools import lru_cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token

from bus import text

Node = str | dict[str, Any]
"""Text, or a `tag` with its `children`."""

_LONGEST = 100_000  # Characters. More would take seconds to parse.
_DEEPEST = 30
_PATCH = re.compile(r"diff --git |--- .*\n\+\+\+ ")
_LABEL = re.compile(r"^\s*[\w+#.-]{1,16}")  # The language of a block, or the number of an item.
_WEB_ADDRESS = re.compile(r"https?://", re.IGNORECASE)
_PARSER = MarkdownIt("commonmark", {"html": False}).enable("table")
_PARSER.disable(["image", "reference", "entity", "escape", "lheading"])


def tree(source: str) -> list[Node]:
    if len(source) > _LONGEST:
        return [_code(text.visible(source), "")]
    return _parsed(source)


@lru_cache(512)
def _parsed(source: str) -> list[Node]:
    source = text.visible(source)
    if _PATCH.match(source):
        return [_code(source, "diff")]
    tokens = [token for block in _PARSER.parse(source) for token in block.children or [block]]
    if _loses_text(source, tokens):
        return [_code(source, "")]
    open_lists: list[list[Node]] = [[]]
    for token in tokens:
        _add(token, open_lists)
    return open_lists[0]


def _loses_text(source: str, tokens: list[Token]) -> bool:
    """Whether a letter or digit would go unseen, as in a table's extra cell or a link's title."""
    shown = (
        f"{token.content}{token.attrs.get('href', '')}{_LABEL.findall(token.info)}"
        for token in tokens
    )
    return any(map(str.isalnum, Counter(source) - Counter("".join(shown))))


def _add(token: Token, open_lists: list[list[Node]]) -> None:
    siblings = open_lists[-1]
    is_underscore = token.tag in ("em", "strong") and "_" in token.markup  # As in __init__.py.
    if is_underscore:
        siblings.append(token.markup)
    elif token.nesting < 0:
        open_lists.pop()
    elif token.nesting > 0 and (token.hidden or len(open_lists) > _DEEPEST):
        open_lists.append(siblings)
    elif token.nesting > 0:
        open_lists.append([])
        siblings.append({"tag": token.tag, "children": open_lists[-1]} | _attributes(token))
    elif token.type in ("fence", "code_block"):
        siblings.append(_code(token.content, token.info.strip()))
    elif token.tag:
        siblings.append({"tag": token.tag, "children": [token.content]})
    else:
        siblings.append(token.content)


def _attributes(token: Token) -> dict[str, Any]:
    if token.tag == "a":
        target = str(token.attrs["href"])
        return {"target": target, "is_web": bool(_WEB_ADDRESS.match(target))}
    return {"start": token.attrs["start"]} if "start" in token.attrs else {}


def _code(content: str, language: str) -> Node:
    is_diff = language in ("diff", "patch") or bool(_PATCH.match(content))
    return {"tag": "pre", "children": [content.removesuffix("\n")], "is_diff": is_diff}
