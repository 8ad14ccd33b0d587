"""Parses one MONITOR.md. An error names the key and the fix, and never quotes a value."""

import difflib
import re
import warnings
from typing import Any, Literal, get_args, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML, events
from ruamel.yaml.composer import Composer
from ruamel.yaml.error import MarkedYAMLError

from bus import text
from bus.errors import UsageError
from bus.watch.monitors import schema

_DEEPEST = 20

_LAYOUT = re.compile(r"(\s*)---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
_BLOCKS = [kind for kind in vars(schema).values() if isinstance(kind, type(schema.Block))]
_FIELDS = [(name, field) for kind in _BLOCKS for name, field in kind.model_fields.items()]
_KEYS = {name.replace("_", "-") for name, _ in _FIELDS}
_TAGS = {
    get_args(field.annotation)[0]
    for _, field in _FIELDS
    if get_origin(field.annotation) is Literal and field.is_required()
}
"""The values that choose a kind of block. Pydantic puts them among the keys of an error's path."""
_FIXES = {
    "missing": "is missing; add it",
    "string_type": "must be text; put it in quotes",
    "string_too_short": "is empty; fill it in",
    "string_pattern_mismatch": "has a character that cannot go there; remove it",
    "too_short": "is empty; list at least one",
    "list_type": "must be a list; write it as [a, b]",
    **dict.fromkeys(
        ("dict_type", "model_type", "model_attributes_type"),
        "must be a block; put its `key: value` lines below it, indented",
    ),
}


def parse(content: bytes) -> tuple[schema.FrontMatter, str]:
    """Returns the front matter and the instructions."""
    try:
        words = re.sub(r"\r\n?", "\n", content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise UsageError("is not UTF-8 text; save it as UTF-8") from None
    if not (layout := _LAYOUT.match(words)):
        raise UsageError("has no front matter; start it with a `watch:` block between --- lines")
    blanks, front, body = layout.groups()
    first_line = blanks.count("\n") + 2
    try:
        return _checked(_yaml(front, first_line)), body.strip()
    except UsageError as error:
        if (at := front.find("\xa0")) < 0:  # As pasted from a web page. It looks like a space.
            raise
        line = first_line + front.count("\n", 0, at)
        raise UsageError(f"line {line} has a no-break space; retype it. {error}") from None


def _checked(fields: object) -> schema.FrontMatter:
    if fields is None:
        raise UsageError("watch: is missing between the first two --- lines; put it there")
    try:
        return schema.FrontMatter.model_validate(fields)
    except ValidationError as error:
        raise UsageError(". ".join(map(_describe, error.errors()[:8]))) from None


class _LimitedComposer(Composer):
    """Refuses aliases and deep nesting, with which a small unapproved file could take hours."""

    _nesting = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.parser.peek_event()
        if (is_alias := isinstance(event, events.AliasEvent)) or self._nesting > _DEEPEST:
            problem = "aliases are not supported" if is_alias else "it is nested too deeply"
            raise MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
        self._nesting += 1
        node = super().compose_node(parent, index)
        self._nesting -= 1
        return node


def _yaml(front: str, first_line: int) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):  # Its warnings quote the file.
            yaml = YAML(typ="safe", pure=True)
            yaml.Composer = _LimitedComposer
            return yaml.load(front)
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        # A value that it quotes could be a token.
        problem = re.sub(
            r""" with value .*| (['"])\S{3,}\1$""", "", error.problem or "", flags=re.S
        )
        raise UsageError(
            f"line {first_line + (mark.line if mark else 0)}: {text.line(problem)}; indent with "
            "spaces, and quote values that hold *, : or #"
        ) from None
    except Exception:  # On an odd tag or escape, the library lets any kind of error through.
        raise UsageError(
            "its front matter is not plain YAML; quote dates, and remove control characters, "
            "odd escapes and tags"
        ) from None


def _first_word(given: object) -> str:
    """Cuts a value after its first word. The rest may be a token, as in `type: Bearer abc`."""
    return text.line(re.sub(r"(?s)([\s:=]).+", r"\1…", str(given)), 40)


def _describe(error: ErrorDetails) -> str:
    kind, context = error["type"], error.get("ctx", {})
    *above, last = [_first_word(step) for step in error["loc"]] or ["front matter"]
    steps = [step for step in above if step not in _TAGS]
    steps += [last] if kind == "extra_forbidden" or last not in _TAGS else []
    if kind.startswith("union_tag"):
        steps.append(context["discriminator"].strip("'"))
    if kind == "extra_forbidden":
        close = difflib.get_close_matches(last.lower(), _KEYS - {last}, n=1, cutoff=0.75)
        fix = f"did you mean {close[0]}?" if close else "remove it, or check its indentation"
        words = f"is not a supported key; {fix}"
    elif kind == "union_tag_invalid":
        tag = _first_word(context["tag"])
        words = f"{tag!r} is not supported; use one of {context['expected_tags']}"
    elif kind == "union_tag_not_found":
        words = _FIXES["missing"]
    elif kind == "literal_error":
        words = f"{_first_word(error['input'])!r} is not supported; use {context['expected']}"
    else:
        words = _FIXES.get(kind) or str(context.get("error", error["msg"]))
    return f"{text.line('.'.join(steps), 80)}: {words}"
