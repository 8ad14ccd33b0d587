"""Edits a user's JSON or TOML in place, so that all but the edit stays as they wrote it."""

import json
import re
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import tomlkit

from bus.errors import BusError
from bus.fast.json import without_repeats

Layers = dict[Path, dict[str, Any]]
"""The settings in each of a host's files. The file that prevails comes first."""

Keys = list[Any]
"""The way to a value: names in objects, and places in lists."""

_BOM = "\ufeff"
_SPACE = re.compile(r"[ \t\r\n]*")
_LINE_START = re.compile(r"\n[ \t]*\Z")


def lookup(data: Any, dotted: str) -> Any:
    for key in dotted.split("."):
        data = data.get(key) if isinstance(data, dict) else None
    return data


def prevailing(layers: Layers, *spellings: str) -> tuple[Path | None, Any]:
    """Returns the first file that has a setting, under any of its dotted names, and the value."""
    found = ((path, lookup(data, name)) for path, data in layers.items() for name in spellings)
    return next(((path, value) for path, value in found if value is not None), (None, None))


def with_comments(path: Path) -> dict[str, Any]:
    """Reads JSON that may have comments and last commas. Returns {} if it is missing or broken.

    The host that it belongs to reports a broken one.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
        for unwanted in (r"//[^\n]*|/\*.*?\*/", r",(?=\s*[}\]])"):
            text = re.sub(rf'(?s)("(?:\\.|[^"\\])*")|{unwanted}', r"\1", text)
        return dict(json.loads(text))
    except (OSError, ValueError, TypeError, RecursionError):
        return {}


def is_blank(text: str | None) -> bool:
    return not (text or "").removeprefix(_BOM).strip()


def parse(path: Path, text: str) -> "Document":
    kind = Toml if path.suffix == ".toml" else Json
    try:
        return kind("{}" if kind is Json and is_blank(text) else text)
    except (ValueError, RecursionError) as error:
        raise BusError(
            f"{path} is not valid {kind.__name__.upper()} ({error})",
            fix="fix it. Nothing was changed",
        ) from None


class Document:
    data: dict[str, Any]

    def __init__(self, text: str) -> None:
        self._newline = "\r\n" if 0 < text.count("\n") == text.count("\r\n") else "\n"
        body = text.removeprefix(_BOM).rstrip("\r\n")
        self.margins = [_BOM * text.startswith(_BOM), text.removeprefix(_BOM).removeprefix(body)]
        """What stands before and after the content."""
        self._load(body.replace(self._newline, "\n"))

    def text(self, margins: list[str] | None = None) -> str:
        """Returns the text. By default it has no byte order mark, which some hosts cannot read."""
        before, after = margins or ("", self._newline)
        return before + self._dump().rstrip("\n").replace("\n", self._newline) + after

    def _load(self, text: str) -> None:
        raise NotImplementedError

    def _dump(self) -> str:
        raise NotImplementedError

    def add(self, keys: Keys, key: str | None, value: Any) -> None:
        """Sets `key` in the object at `keys` or, with no `key`, adds to the list there."""
        raise NotImplementedError

    def remove(self, keys: Keys) -> None:
        """Removes the value at `keys`, so that the text is as it was before `add`."""
        raise NotImplementedError


class Toml(Document):
    def _load(self, text: str) -> None:
        try:
            self.data = self._document = tomlkit.parse(text and text + "\n")
        except tomlkit.exceptions.TOMLKitError as error:
            raise ValueError(error) from None

    def _dump(self) -> str:
        return self._document.as_string()

    def _at(self, keys: Keys) -> Any:
        return self._at(keys[:-1])[keys[-1]] if keys else self.data

    def add(self, keys: Keys, key: str | None, value: Any) -> None:
        held = self._at(keys)
        if key is None:  # At the front, since tomlkit's own append changes the commas after it.
            self._set_array(keys, f"[{_as_toml(value)}{', ' if held else ''}{held.as_string()[1:]}")
        else:
            held[key] = value

    def remove(self, keys: Keys) -> None:
        held = self._at(keys[:-1])
        as_added = keys[-1] == 0 and rf"\[{re.escape(_as_toml(held[0]))}(, |(?!(\s|#.*\n)*,))"
        if as_added and (front := re.match(as_added, held.as_string())):
            self._set_array(keys[:-1], "[" + held.as_string()[front.end() :])
        else:
            before = self._dump()
            del held[keys[-1]]
            self._load(_with_comments_of(before, self._dump()).rstrip("\n"))

    def _set_array(self, keys: Keys, array: str) -> None:
        self._at(keys[:-1])[keys[-1]] = tomlkit.array(array)


def _with_comments_of(before: str, after: str) -> str:
    """Puts back the comments that tomlkit removed along with the table above them."""
    old, new, kept = before.split("\n"), after.split("\n"), []
    for change, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        kept += new[new_start:new_end]
        loose = [line for line in old[start:end] if line.strip()[:1] in ("", "#")]
        if change != "equal" and "".join(loose).strip():
            kept += loose
    return "\n".join(kept)


def _as_toml(string: str) -> str:
    return json.dumps(string, ensure_ascii=False)


class Json(Document):
    def _load(self, text: str) -> None:
        self._text = text
        self.data = json.loads(text, object_pairs_hook=without_repeats)
        if not isinstance(self.data, dict):
            raise ValueError("it is not an object")

    def _dump(self) -> str:
        return self._text

    def add(self, keys: Keys, key: str | None, value: Any) -> None:
        text = self._text
        members, close = self._members(keys)
        # A file that is all on one line stays so.
        indented = re.search(r'\n([ \t]*)"', text)
        indent = indented[1] if indented else None if self.data else "  "
        outer = "" if indent is None else "\n" + indent * len(keys)
        inner = outer + (indent or "")
        new = "" if key is None else json.dumps(key) + ": "
        new += json.dumps(value, indent=indent, ensure_ascii=False).replace("\n", inner)
        if members:
            _, last = members[next(reversed(members))]
            self._load(f"{text[:last]},{inner}{new}{text[last:]}")
        else:
            self._load(f"{text[:close]}{inner}{new}{outer}{text[close:]}")

    def remove(self, keys: Keys) -> None:
        text = self._text
        members, close = self._members(keys[:-1])
        spans = list(members.values())
        place = spans.index(members[keys[-1]])
        start, end = spans[place]
        if place:
            start = spans[place - 1][1]
        elif len(spans) > 1:
            end = spans[1][0]
        else:
            start, end = len(_LINE_START.sub("", text[:start])), close
        self._load(text[:start] + text[end:])

    def _members(self, keys: Keys) -> tuple[dict[Any, tuple[int, int]], int]:
        """Returns where each member of an object or list starts and ends, and where it closes."""
        text, decode = self._text, json.JSONDecoder().raw_decode

        def past(sign: str, at: int) -> int:
            at = _SPACE.match(text, at).end()  # type: ignore[union-attr]
            return past("", at + 1) if sign and text[at] == sign else at

        opening = past("", 0)
        for wanted in [*keys, None]:
            members: dict[Any, tuple[int, int]] = {}
            is_object, at = text[opening] == "{", past("", opening + 1)
            while text[start := at] not in "]}":
                key, at = decode(text, at) if is_object else (len(members), at)
                at = past(":", at)
                opening = at if key == wanted else opening
                members[key] = start, (end := decode(text, at)[1])
                at = past(",", end)
        return members, at
