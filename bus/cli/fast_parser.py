"""Parses an ordinary command line from the command's signature, sparing the import of typer.

Whatever is unusual or wrong is left to typer, which is why no error is worded here.
"""

from __future__ import annotations

from bus.cli.options import Declared, Option

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_COSMETIC = {"autocompletion", "help", "hidden", "metavar", "show_default"}
"""The settings of a parameter that have no bearing on how it is parsed."""


def declarations(function: Callable[..., Any]) -> dict[str, tuple[Any, Declared]]:
    return {name: said for name, said in function.__annotations__.items() if name != "return"}


def with_dashed_body_named(function: Callable[..., Any], words: list[str]) -> list[str]:
    """Lets a body such as "- item one" stand as an argument: no option has a space in its name."""
    declared = declarations(function)
    takes_value = {
        flag for kind, said in declared.values() for flag in said.flags if not _is_switch(kind)
    }
    is_named = any(word.partition("=")[0] == "--body" for word in words)
    for index, word in enumerate(words if "body" in declared and not is_named else ()):
        if word == "--":
            break
        is_prose = word.startswith("-") and len(word.partition("=")[0].split()) > 1
        if is_prose and not (index and words[index - 1] in takes_value):
            return [*words[:index], f"--body={word}", *words[index + 1 :]]
    return words


def parse(function: Callable[..., Any], words: list[str]) -> dict[str, Any] | None:
    """The keyword arguments that the words give, or None to leave them to typer."""
    declared = declarations(function)
    flags: dict[str, tuple[str, bool]] = {}
    positions = []
    for name, (_, declaration) in declared.items():
        if not declaration.settings.keys() <= _COSMETIC:
            return None
        if not isinstance(declaration, Option):
            positions.append(name)
        for spelling in declaration.flags:
            for index, flag in enumerate(spelling.split("/")):
                flags[flag] = (name, index == 0)

    values: dict[str, Any] = {}
    rest, has_options = iter(words), True
    for word in rest:
        flag, equals, attached = word.partition("=")
        given: str | None
        if word == "--" and has_options:
            has_options = False
            continue
        if word == "-" or not (word.startswith("-") and has_options):
            if not positions:
                return None
            name, given = positions[0], word
            if not _is_list(declared[name][0]):
                del positions[0]
        elif flag not in flags:
            return None
        elif _is_switch(declared[flags[flag][0]][0]):
            if equals:
                return None
            values[flags[flag][0]] = flags[flag][1]
            continue
        else:
            name, given = flags[flag][0], attached if equals else next(rest, None)
        kind = declared[name][0]
        is_number = kind in (int, int | None, list[int], list[int] | None)
        if given is None or (
            is_number and not (given.isascii() and given.isdecimal() and len(given) < 19)
        ):
            return None
        value = int(given) if is_number else given
        if _is_list(kind):
            values.setdefault(name, []).append(value)
        else:
            values[name] = value

    required = list(declared)[: len(declared) - len(function.__defaults__ or ())]
    return values if all(name in values for name in required) else None


def _is_switch(kind: object) -> bool:
    return kind in (bool, bool | None)


def _is_list(kind: object) -> bool:
    return str(kind).startswith("list[")
