"""Reads the rules of a Makefile or a justfile, as far as is needed to see that one has changed."""

import re
from dataclasses import dataclass

FOR_A_CHECK = re.compile(
    r"(?<![a-z])(run|py|unit|type|self)?(tests?|checks?|lint|verify|specs?|unit|e2e|ci)(?![a-z])",
    re.I,
)
"""Fits the name of a rule or script that checks the product, as opposed to building it."""

_INCLUDE = re.compile(r"(?m)^-?(?:include|import)\?? +(.*)")
_AS_A_PROGRAM = re.compile(r"(?m)^[\s@+-]*(?:\$[({]|\{\{ *)(?!CC\b|CXX\b)(\w+)")


@dataclass(frozen=True)
class Tool:
    files: tuple[str, ...]
    """In the order in which it looks for them."""
    folder_options: tuple[str, ...]
    rule: str
    """A pattern whose groups are a rule's names, what it needs, and its commands."""
    setting: str
    """A pattern for the lines that change how every rule runs."""


MAKE = Tool(
    ("GNUmakefile", "makefile", "Makefile"),
    ("-C", "--directory"),
    r"(?m)^([^\s#:=][^\n#:=]*)::?(?![:=])(.*)((?:\n(?:\t.*|#.*|(?=\n)))*)",
    r"(?m)^ *(?:export |override )?(?:\.IGNORE|\.SHELLFLAGS|SHELL|(?:GNU)?MAKEFLAGS)\b.*",
)
JUST = Tool(
    ("justfile", "Justfile", ".justfile"),
    ("-d", "--working-directory"),
    r"(?m)^@?([\w-]+)[^\n:]*:(?!=)(.*)((?:\n(?:[ \t].*|(?=\n)))*)",
    r"(?m)^(?:set shell|set allow-duplicate|alias ).*",
)


@dataclass
class Rule:
    text: str
    """With the variables that name its programs."""
    needs: list[str]
    """The rules that it runs first and that check too."""
    commands: str


class File:
    def __init__(self, tool: Tool, content: str) -> None:
        self._content = content = re.sub(r"\s*\\\n\s*", " ", content)
        self._rules: list[tuple[str, str, str]] = re.findall(tool.rule, content)
        self.settings = "\n".join(re.findall(tool.setting, content))
        self.included = " ".join(_INCLUDE.findall(content)).replace("'", "").split()
        self.phony = [name for _, needs, _ in self._named(".PHONY") for name in needs.split()]

    def _named(self, goal: str) -> list[tuple[str, str, str]]:
        return [rule for rule in self._rules if goal in rule[0].split()]

    @property
    def first_goal(self) -> list[str]:
        chosen = re.findall(r"(?m)^\.DEFAULT_GOAL\s*:?=\s*(\S+)", self._content)
        return chosen[-1:] or [names.split()[0] for names, *_ in self._rules if names[0] != "."][:1]

    def rule(self, goal: str) -> Rule | None:
        lines, needs, commands = list[str](), list[str](), list[str]()
        for _, after, body in self._named(goal):
            first, _, inline = after.partition("#")[0].partition(";")
            own = [line.strip() for line in [inline, *body.split("\n")]]
            own = [line for line in own if line and not line.startswith("#")]
            rules = [name for name in first.split() if not re.search(r"[./$]", name)]  # No files.
            lines += [" ".join([f"{goal}:", *rules]), *(f"\t{line}" for line in own)]
            needs += filter(FOR_A_CHECK.search, rules)
            commands += own
        script = "\n".join(commands)
        for name in dict.fromkeys(_AS_A_PROGRAM.findall(script)):
            lines += re.findall(rf"(?m)^(?:export |override )?{name}\s*[:?+!]*=.*", self._content)
        script = re.sub(r"(?m)^[@+-]+", "", re.sub(r"\$[({]MAKE[)}]", "make", script))
        return Rule("\n".join(lines), needs, script) if lines else None
