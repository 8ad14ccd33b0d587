"""Finds the scripts and rules that a shell command runs, as they are at one commit.

It reads commands as people usually write them, and runs nothing. What it misses in a Makefile or
a `package.json` is left to the gate for changed tests.
"""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress

from bus.system import git
from bus.workers.landing import recipes

Parts = dict[tuple[str, str], str]
"""The text of each part, by its file's path and by what a person would call it."""

_SHELLS = ("sh", "bash", "zsh", "dash", "source")
_INTERPRETER = re.compile(r"python[\d.]*|node|tsx|ts-node|ruby|perl|php|lua")
_BEFORE_A_PROGRAM = re.compile(
    r"\w+=.*|-.*|[\d.]+[smh]?|[!{.]|if|then|else|do|env|exec|time|timeout|nice|xvfb-run|cross-env"
    r"|uv|poetry|pdm|pipenv|hatch|bundle|run"
)
_RUNNERS = ("pytest", "unittest", "tox", "nox", "coverage", "mypy", "ruff", "pip", "venv")
_ON_INSTALL = ("preinstall", "install", "postinstall", "prepare")
_FILE_OF_TESTS = re.compile(
    r"(tests?|test[_-].*|.*[._-](tests?|spec)|.*[a-z]Tests?)"
    r"\.(py|[cm]?[jt]sx?|rb|go|rs|c|cc|cpp|java|kt|cs|php|swift|exs|lua|bats)"
)
_TAKES_A_VALUE = re.compile(r"-[a-z]*o|-[WXrI]|--(require|import|loader|env-file)")
_SUBSTITUTION = re.compile(r"\$\([^()\n]*\)/")
_AFTER_A_VARIABLE = re.compile(r"^\$(\w+|\{[^}]*\}|\(\w+\))/")
_DEEPEST = 8


def is_a_file_of_tests(path: str) -> bool:
    return bool(_FILE_OF_TESTS.fullmatch(posixpath.basename(path)))


def parts_of(root: str, commit: str, commands: list[tuple[str, str]]) -> Parts:
    """Each command comes with the folder that it runs in."""
    reader = _Reader(root, commit)
    for command, folder in commands:
        reader.follow(command, folder, 0)
    return reader.parts


def _simple_commands(script: str) -> Iterator[list[str]]:
    for line in re.sub(r"\\\r?\n", " ", script).splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split, words = True, []
        with suppress(ValueError):  # A quote that goes on in the next line.
            for word in lexer:
                if word.strip(";&|()"):
                    words.append(word)
                elif words:
                    yield words
                    words = []
        if words:
            yield words


def _take(words: list[str], *options: str) -> str | None:
    """Removes one of these options from the words, and returns its value."""
    for index, word in enumerate(words):
        name, sign, value = word.partition("=")
        if name in options and (sign or words[index + 1 :]):
            del words[index]
            return value if sign else words.pop(index)
    return None


def _operands(words: list[str]) -> list[str]:
    return [word for word in words if re.fullmatch(r"[^\W\d][\w:./-]*", word)]


def _join(folder: str, path: str | None) -> str:
    return posixpath.normpath(posixpath.join(folder, path or "."))


class _Reader:
    def __init__(self, root: str, commit: str) -> None:
        self._root, self._commit = root, commit
        self.parts: Parts = {}

    def _read(self, path: str) -> str | None:
        """Returns None if nothing is there. A link gives its target's content."""
        if not self._has(path):
            return None
        asked = f"{self._commit}:{path}\n"
        found = git.ask(self._root, "cat-file", "--batch", "--follow-symlinks", stdin=asked) or ""
        return found.partition("\n")[2].removeprefix("\ufeff").replace("\r\n", "\n")

    def _has(self, path: str) -> bool:
        is_inside = not path.startswith(("/", "../")) and "\n" not in path
        return is_inside and git.ask(self._root, "cat-file", "-e", f"{self._commit}:{path}") == ""

    def _note_if_there(self, path: str) -> None:
        """For a file that would run in another's place."""
        self.parts[path, "its being there"] = "It is there." * self._has(path)

    def follow(self, script: str, folder: str, depth: int) -> None:
        for words in _simple_commands(script) if depth < _DEEPEST else ():
            if words[0] == "cd" and words[1:] and "$" not in words[1]:
                folder = _join(folder, words[1])
            else:
                self._command(words, folder, depth)

    def _command(self, words: list[str], folder: str, depth: int) -> None:
        is_the_program = True
        for index, word in enumerate(words):
            name, rest = posixpath.basename(word), words[index + 1 :]
            if name in ("make", "gmake"):
                self._rules(recipes.MAKE, rest, folder, depth)
            elif name == "just":
                self._rules(recipes.JUST, rest, folder, depth)
            elif name in ("npm", "pnpm", "yarn", "bun", "npm-run-all", "run-s", "run-p"):
                self._package(name, rest, folder, depth)
            elif name in _SHELLS or _INTERPRETER.fullmatch(name):
                self._interpreter(name, rest, folder, depth)
            elif is_the_program and "=" not in word and ("/" in word or "." in word[1:]):
                self._script(word, folder, depth)
            is_the_program = is_the_program and bool(_BEFORE_A_PROGRAM.fullmatch(word))

    def _interpreter(self, name: str, words: list[str], folder: str, depth: int) -> None:
        """The first word that is neither an option nor an option's value is what it runs."""
        first, options = None, [""]
        for word in words:
            if not (word.startswith("-") or _TAKES_A_VALUE.fullmatch(options[-1])):
                first = word
                break
            options.append(word)
        if name in _SHELLS and any(re.fullmatch(r"-\w*c\w*", each) for each in options):
            self.follow(f"{first}", folder, depth)
        elif "-m" in options and first in _RUNNERS:
            self._note_if_there(_join(folder, f"{first}.py"))
            self._note_if_there(_join(folder, f"{first}/__main__.py"))
        elif first and "-m" in options:  # That may be the product, as what a script runs may.
            self._script(f"{first.replace('.', '/')}.py", folder, depth + 1)
        elif first and not {"-c", "--test"} & {*options}:
            self._script(first, folder, depth)

    def _script(self, word: str, folder: str, depth: int) -> None:
        """What a script or a rule runs may be the product or a test, so there its name decides."""
        if (tail := _AFTER_A_VARIABLE.sub("", word)) == word:
            paths = [_join(folder, word)]
        else:  # The variable is likely to hold the top, or a script's own folder.
            folders = {
                folder,
                "",
                *(posixpath.dirname(p) for p, part in self.parts if part == "it"),
            }
            paths = [*filter(self._has, {_join(each, tail) for each in folders})]
        for path in paths:
            name, is_among_tests = posixpath.basename(path), re.search(r"(^|/)(tests?|spec)/", path)
            is_telling = name.endswith(".sh") or recipes.FOR_A_CHECK.search(name)
            counts = depth == 0 or (name.startswith("run") if is_among_tests else is_telling)
            if counts and not is_a_file_of_tests(path) and (path, "it") not in self.parts:
                self.parts[path, "it"] = content = self._read(path) or ""
                if name.endswith(".sh") or re.match(r"#!.*sh\b", content):
                    self.follow(_SUBSTITUTION.sub("$FOLDER/", content), folder, depth + 1)

    def _package(self, program: str, words: list[str], folder: str, depth: int) -> None:
        folder = _join(folder, _take(words, "--prefix", "-C", "--dir", "--cwd"))
        path, names = _join(folder, "package.json"), _operands(words) or ["install"]
        is_an_install = names[0] in ("install", "i", "ci") and "-" not in program
        if "-" not in program:  # The others take a list of scripts.
            names = names[1:2] if names[0] in ("run", "run-script") else names[:1]
        scripts = {}
        with suppress(ValueError, KeyError, TypeError):
            scripts = dict(json.loads(self._read(path) or "")["scripts"])
        for name in ("test" if each == "t" else each for each in names):
            for each in _ON_INSTALL if is_an_install else (f"pre{name}", name, f"post{name}"):
                if each in scripts and (key := (path, f"its script {each}")) not in self.parts:
                    self.parts[key] = str(scripts[each])
                    self.follow(self.parts[key], folder, depth + 1)
        own = _join(folder, ".npmrc")
        runs = re.findall(r"(?m)^\s*(?:script-shell|node-options).*", self._read(own) or "")
        self.parts[own, "a setting"] = "\n".join(runs)

    def _rules(self, tool: recipes.Tool, words: list[str], folder: str, depth: int) -> None:
        folder = _join(folder, _take(words, *tool.folder_options))
        named = _take(words, "-f", "--file", "--justfile")
        for path in (_join(folder, name) for name in ([named] if named else tool.files)):
            self._note_if_there(path)
            if (content := self._read(path)) is not None:
                break
        else:
            return
        files = {path: recipes.File(tool, content)}
        for other in (_join(folder, name) for name in files[path].included):
            files[other] = recipes.File(tool, self._read(other) or "")
        goals = _operands(words) or files[path].first_goal
        for source, file in files.items():
            self.parts[source, "a setting"] = file.settings
        for goal in goals:  # It grows.
            if tool is recipes.MAKE and not any(goal in file.phony for file in files.values()):
                if not recipes.FOR_A_CHECK.search(goal):
                    continue  # It builds a file of that name.
                self._note_if_there(_join(folder, goal))  # make would find nothing to do.
            for source, file in files.items():
                key, rule = (source, f"its rule {goal}"), file.rule(goal)
                if rule and key not in self.parts:
                    self.parts[key] = rule.text
                    goals += [each for each in rule.needs if each not in goals]
                    self.follow(rule.commands, folder, depth + 1)
