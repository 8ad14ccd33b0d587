"""Splits a command into the simple commands in it, and refuses one that hides what it runs."""

import os
import re
import shlex
from collections.abc import Iterator
from itertools import dropwhile, pairwise

from bus import text
from bus.errors import UsageError

READERS = {
    *("cat", "head", "tail", "wc", "grep", "rg", "diff", "cmp", "git"),
    *("ls", "stat", "du", "test", "cksum", "shasum", "sha256sum", "md5sum"),
}
"""Programs that are given a script to look at it."""
_RUN_NO_ARGUMENT = READERS | {
    *("echo", "printf", "[", "[[", "exit", "sleep", "date", "curl", "gh", "jq", "sort", "cut"),
}
_SHELLS = r"(ba|da|z|k|a|fi|t?c|pw)?sh"
INTERPRETER = re.compile(rf"(.*/)?({_SHELLS}|python[\d.]*|node|tsx|ts-node|ruby|perl|php|lua)")
_TAKES_A_LINE = re.compile(rf"{_SHELLS}|flock|su|script|env")
_LINE_OPTION = re.compile(r"-[a-zA-Z]*c|--command|-S")
_RUNS_WHAT_IT_FINDS = {"xargs", "run-parts", "-exec", "-execdir"}
_KEYWORDS = {"if", "then", "elif", "else", "while", "until", "do", "!", "{"}

_LITERAL, _QUOTED = r"'[^']*'|\\.", r'"(?:\\.|[^"\\])*"'
_TOKEN = re.compile(rf"""#.*|(\|\|?|[;&()\n])|((?:{_LITERAL}|{_QUOTED}|[^\s;&|()<>'"\\])+)""")
_SUBSTITUTION = re.compile(r"[$<]\(([^()]*)\)|`([^`]*)`")


def simple_commands(command: list[str], *, is_run: bool = True) -> Iterator[list[str]]:
    """Yields the command itself, then each of its arguments read as a line of shell.

    Most arguments are no such line, so only those that a shell is given can be refused.
    """
    yield command
    if command[0] in READERS:
        return
    if is_run:
        _check_programs(command)
    has_shell, is_line = False, command[0] in ("eval", "trap", "watch")
    for before, argument in pairwise(command):
        has_shell |= bool(_TAKES_A_LINE.fullmatch(os.path.basename(before)))
        is_line |= has_shell and bool(_LINE_OPTION.fullmatch(before))
        for spelled, is_piped in _split(argument):
            words = ["".join(shlex.split(word)) for word in spelled]
            if is_run and is_line:
                _check_words(spelled, is_piped)
            if words != [argument]:
                yield from simple_commands(words, is_run=is_run and is_line)


def _split(line: str) -> Iterator[tuple[list[str], bool]]:
    """Yields each simple command's words, still quoted, and whether a pipe leads into it."""
    line = line.replace("\\\n", "")
    inner = ["".join(found) for found in _SUBSTITUTION.findall(line)]
    for part in (_SUBSTITUTION.sub("$_", line), *inner):
        words: list[str] = []
        is_piped = False
        for operator, word in _TOKEN.findall(part + "\n"):
            words += [word] if word else []
            if operator and words:
                yield words, is_piped
                words, is_piped = [], operator == "|"


def _check_words(spelled: list[str], is_piped: bool) -> None:
    """Refuses a word that the shell would rewrite, unless it is known to be only data."""
    words = list(dropwhile(_KEYWORDS.__contains__, spelled))
    is_own_variable = len(words) == 1 and re.match(r"[a-z_]+\d*=", words[0])
    is_data = not words or is_own_variable or words[0] in _RUN_NO_ARGUMENT
    for place, word in enumerate(words):
        live = re.sub(f"({_QUOTED})|{_LITERAL}", r"\1", word)
        is_rewritten = re.search(r"[$`]", live) or re.search(
            r"[*?\[{]|(^|[=:])~", re.sub(_QUOTED, "_", live)
        )
        if "$(" in live or (is_rewritten and not is_data):
            raise _unclear(f"the shell works out {_outline(live)} only as it runs")
        if is_piped and not is_data and INTERPRETER.fullmatch(word):
            rest = words[place + 1 :]
            if all(each[0] == "-" for each in rest) or rest[0] in ("-", "-s", "/dev/stdin"):
                raise _unclear(f"{text.line(word, 60)} runs whatever is piped to it")


def _outline(word: str) -> str:
    """Describes a word without quoting it, since it may hold a token."""
    return "a variable or a command's output" if re.search(r"[$`]", word) else "a wildcard or ~"


def _check_programs(command: list[str]) -> None:
    for place, word in enumerate(command):
        if word in _RUNS_WHAT_IT_FINDS or (word, place) == ("parallel", 0):
            program = next((each for each in command[place + 1 :] if each[:1] != "-"), "echo")
            if program not in _RUN_NO_ARGUMENT:
                raise _unclear(f"{word} may run any file that turns up")


def _unclear(why: str) -> UsageError:
    return UsageError(
        f"watch.command: {why}, so no approval can cover it; name each script by its plain "
        "path, as in [sh, checks/a.sh], and move the rest of the line into that script"
    )
