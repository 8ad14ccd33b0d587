"""Which of a project's files a command may run, and its approval must therefore cover.

Too many makes a monitor ask again, and too few lets a pull run new code, so doubt counts as yes.
"""

import os
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from bus.errors import UsageError

_LARGEST_PROGRAM = 1 << 20  # Bytes. A compiled one, such as a venv's Python, is not the project's.
_MOST_WORDS = 2000  # Each is looked up before any approval, and before each run.
_SUFFIXES = {
    *(".sh", ".bash", ".zsh", ".fish", ".ps1", ".awk", ".py", ".rb", ".pl", ".php", ".lua", ".R"),
    *(".js", ".mjs", ".cjs", ".ts", ".mts"),
}
_INTERPRETER = re.compile(r"(.*/)?((ba|da|z)?sh|python[\d.]*|node|ruby|perl|run|source|\.)")
_READERS = {
    *("cat", "head", "tail", "wc", "grep", "rg", "diff", "cmp", "git"),
    *("ls", "stat", "du", "test", "cksum", "shasum", "sha256sum", "md5sum"),
}
"""Programs that are given a script to look at it."""
_SHELL_OPERATOR = re.compile(r"[;&|()`\n]")
_SHELL_WORD = re.compile(r""""([^"]*)"|'([^']*)'|([^\s<>"']+)""")


def named_by(command: list[str], folder: str) -> Iterator[Path]:
    """Paths where there is nothing yet count too, since a script may arrive."""
    folders, room = [folder], _MOST_WORDS
    for words in _simple_commands(command):
        if (room := room - len(words)) < 0:
            raise UsageError(f"its command has over {_MOST_WORDS:,} words; put them in a script")
        if words[0] == "cd":  # It may not last, so the earlier folders still count.
            folders = [*folders[-7:], os.path.join(folders[-1], words[-1])]
        elif words[0] not in _READERS:
            for word, is_surely_run in _operands(words):
                for path in (Path(os.path.normpath(Path(each, word))) for each in folders):
                    if _may_be_a_script(path, is_surely_run):
                        yield path


def _simple_commands(command: list[str]) -> Iterator[list[str]]:
    """The command itself, and each of its arguments read as a line of shell."""
    yield command
    for line in command[1:] if command[0] not in _READERS else ():
        for part in _SHELL_OPERATOR.split(line):
            words = ["".join(found) for found in _SHELL_WORD.findall(part)]
            if words and words != [line]:
                yield from _simple_commands(words)


def _operands(words: list[str]) -> Iterator[tuple[str, bool]]:
    for before, word in pairwise(["sh", *(word for word in words if word[:1] != "-")]):
        yield word, bool(_INTERPRETER.fullmatch(before))
    yield from ((word.partition("=")[2], False) for word in words if "=" in word)
    for option, module in pairwise(words):
        if option == "-m":
            yield from ((module.replace(".", "/") + end, True) for end in (".py", "/__main__.py"))


def _may_be_a_script(path: Path, is_surely_run: bool) -> bool:
    if not os.path.isfile(path):
        return not os.path.exists(path)
    if path.suffix in _SUFFIXES:
        return True
    facts = path.stat()
    return facts.st_size <= _LARGEST_PROGRAM and (is_surely_run or bool(facts.st_mode & 0o100))
