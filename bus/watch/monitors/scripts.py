"""Which of a project's files a command may run, and its approval must therefore cover.

Too many makes a monitor ask again, and too few lets a pull run new code, so unclear cases count.
"""

import os
import re
from collections.abc import Iterator, Mapping
from itertools import accumulate, chain, pairwise
from pathlib import Path

from bus.errors import UsageError
from bus.watch.monitors import shell

# Each word is looked up in each folder before any approval, and before each run.
_MOST_WORDS, _MOST_FOLDERS = 2000, 64
_LARGEST_PROGRAM = 1 << 20  # Bytes. A larger one that was installed is not the project's.
_SUFFIXES = {
    *(".sh", ".bash", ".zsh", ".fish", ".ps1", ".awk", ".py", ".rb", ".pl", ".php", ".lua", ".R"),
    *(".js", ".mjs", ".cjs", ".ts", ".mts", ".go"),
}
_RUNNER = re.compile(rf"{shell.INTERPRETER.pattern}|(.*/)?(run|source|\.)")
_RUNS_FOLDERS = re.compile(r"(.*/)?(python[\d.]*|node|tsx|ts-node)")
_OPTION_WITH_VALUE = re.compile(r"[-+](?![uBEIsSqvxel]*$).*")
_MODULE = re.compile(r" -[uBEIOsSq]*m ?([\w.-]{1,255})")


def named_by(command: list[str], env: Mapping[str, str], folder: str, top: str) -> Iterator[Path]:
    """Yields the paths that the command may run. `top` is the folder of its checkout.

    Paths where there is nothing yet count too, since a script may arrive. A folder is yielded
    only if it is run as a program.
    """
    folders, room = [folder], _MOST_WORDS
    variables = ["env", *map("=".join, env.items())]
    for words in chain(
        shell.simple_commands(variables, is_run=False), shell.simple_commands(command)
    ):
        if (room := room - len(words)) < 0:
            raise UsageError(f"its command has over {_MOST_WORDS:,} words; put them in a script")
        if words[0] in shell.READERS:
            continue
        _add_folders(words, folders)
        for word, is_surely_run in _operands(words):
            paths = _paths(word, folders)
            yield from (path for path in paths if _may_be_a_script(path, is_surely_run, top))
        for program, word in _given_to_runners(words):
            if _RUNS_FOLDERS.fullmatch(program) or (program == "run" and "go" in words):
                yield from filter(os.path.isdir, _paths(word, folders))


def _paths(word: str, folders: list[str]) -> Iterator[Path]:
    for path in [os.path.join(folder, word) for folder in folders]:
        yield Path(plain := os.path.normpath(path))
        if ".." in word and (real := os.path.realpath(path)) != os.path.realpath(plain):
            yield Path(real)  # After a link, `..` is the folder above its target.


def _add_folders(words: list[str], folders: list[str]) -> None:
    """Adds each folder that the words name, since any may be where a script is looked for.

    That holds for `cd D`, `env -C D`, `--directory=D` and `PATH=D:E` without knowing of them.
    """
    if words[0] == "cd":  # The command may make that folder first.
        target = words[-1] if words[1:] else Path.home()
        folders.append(os.path.normpath(os.path.join(folders[-1], target)))
    for word in words:
        for name in (word, *re.split("[=:]", word), word[2:] if word[:1] == "-" else ""):
            found = filter(os.path.isdir, _paths(name, folders))
            folders[:] = dict.fromkeys([*folders, *map(str, found)])
            if len(folders) > _MOST_FOLDERS:
                raise UsageError(f"its command names over {_MOST_FOLDERS} folders; use a script")


def _operands(words: list[str]) -> Iterator[tuple[str, bool]]:
    """Yields each word that may be a script's path, and whether it is surely run."""
    for before, word in pairwise(["sh", *(word for word in words if word[:1] != "-")]):
        yield word, bool(_RUNNER.fullmatch(before))
    yield from ((word.partition("=")[2], False) for word in words if "=" in word)
    for module in _MODULE.findall(" ".join(words)):
        packages = list(accumulate(module.split("."), os.path.join))
        yield from ((packages[-1] + end, True) for end in (".py", "/__main__.py"))
        yield from ((package + "/__init__.py", True) for package in packages)
    for program, word in _given_to_runners(words):
        ends = ("",) if program == "." else ("", ".js", ".ts", "/__main__.py")
        yield from ((word + end, True) for end in ends)


def _given_to_runners(words: list[str]) -> Iterator[tuple[str, str]]:
    """Yields each interpreter with its script, and with any option's value that comes first."""
    for place, program in enumerate(words):
        for before, word in pairwise(words[place:] if _RUNNER.fullmatch(program) else ()):
            if word == "-c" or _MODULE.match(f" {word} x"):
                break
            if word[:1] not in "-+":
                yield program, word
                if not _OPTION_WITH_VALUE.fullmatch(before):
                    break


def _may_be_a_script(path: Path, is_surely_run: bool, top: str) -> bool:
    if not os.path.isfile(path):
        return not os.path.exists(path)
    if path.suffix in _SUFFIXES:
        return True
    facts = path.stat()
    if facts.st_size > _LARGEST_PROGRAM and _was_installed(path, top):
        return False
    return is_surely_run or bool(facts.st_mode & 0o100)


def _was_installed(program: Path, top: str) -> bool:
    is_in_venv = os.path.exists(program.parent.parent / "pyvenv.cfg")
    return (
        is_in_venv or "node_modules" in program.parts or not program.resolve().is_relative_to(top)
    )
