"""Work that passes its check only with its own changes to the tests, or that deletes a test."""

import json
import os
import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bus.system import git
from bus.workers.landing.gates.base import Change, Finding, matcher
from bus.workers.landing.runs import is_a_file_of_tests
from bus.workers.landing.staging import Staging
from bus.workers.landing.terms import LandingTerms
from bus.workers.worktrees import changes, repository
from bus.workers.worktrees.changes import Entry

_FOLDERS = "{test,tests,__tests__,spec,e2e,testdata,fixtures,golden,__snapshots__,__mocks__}"
_DATA = re.compile(r".*\.(ya?ml|json|toml|txt|xml|csv|html|snap|png|jpg|svg|golden)", re.I)
_SETTINGS = (
    *("conftest.py", "{,.}pytest.{ini,toml}", "tox.{ini,toml}", "noxfile.py", "sitecustomize.py"),
    *("{jest,vitest,playwright,cypress,ava}.{config,setup,workspace}.*", "karma.conf.*"),
    *(".{mocharc,nycrc,c8rc,taprc}{,.*}", ".coveragerc", ".rspec", "phpunit.xml*", "nextest.toml"),
    *("{,.}mypy.ini", "{,.}ruff.toml", "pyrightconfig.json", ".flake8", "{,.}pylintrc"),
    *("tsconfig*.json", "eslint.config.*", ".eslint{rc,ignore}{,.*}", "biome.json*", ".golangci.*"),
    *("{,.}justfile", "Rakefile", "Taskfile.{yml,yaml}"),
)
_BUILDS = ("{,GNU}makefile", "*.mk")
# These hold much else, so only a change to what they say of tests counts.
_MIXED = (
    *("pyproject.toml", "setup.cfg", "package.json", "vite.config.*", "Cargo.toml"),
    *("CMakeLists.txt", "meson.build", "pom.xml", "build.gradle{,.kts}"),
)
_OF_TESTS = re.compile(
    r"test|jest|mocha|lint|mypy|ruff|pyright|flake8|^(ava|tap|nyc|c8|tox|coverage)", re.I
)


@dataclass
class OldTests:
    """A change, with the tests and their settings as they were before it."""

    change: Change
    changed: list[Entry]
    """The files that a pass may be owed to."""
    undone: list[Entry]
    """New tests too, since they may need the new settings."""
    needs_a_fresh_build: bool
    """make does not build again for a change of flags."""

    def pass_in(self, stage: Staging) -> bool:
        change = self.change
        entries = {entry.path: (entry.old_mode, entry.old_id) for entry in self.undone}
        if self.needs_a_fresh_build:
            stage.remove()
        return stage.check(
            repository.amended(change.root, change.commit, entries), change.base
        ).passed


def find(change: Change, terms: LandingTerms, passes: Callable[[OldTests], bool]) -> list[Finding]:
    """Call it once the work has passed its check."""
    found = _findings(_deleted(change, _test_matcher(terms)), "it is deleted")
    if (old := _as_they_were(change, terms)) and not passes(old):
        found += _findings(old.changed, "the check passes only with the job's change to it")
    return found


def _as_they_were(change: Change, terms: LandingTerms) -> OldTests | None:
    """Returns None if the change has nothing that could weaken the check."""
    if terms.tests == [] or not terms.check:
        return None
    is_a_test, builds = _test_matcher(terms), _builds(change)
    tests = [entry for path, entry in change.by_path.items() if is_a_test(path)]
    # Python runs a package's own file before any test in it.
    older = [entry for entry in tests if not entry.is_new or entry.path.endswith("/__init__.py")]
    gone = _deleted(change, is_a_test) if older else []
    changed = [e for e in dict.fromkeys([*older, *_settings(change), *builds]) if e not in gone]
    if changed and tests and all(entry.is_new for entry in tests):
        before = git.paths(git.run(change.root, "ls-tree", "-rz", "--name-only", change.base))
        if not any(map(is_a_test, before)):
            return None  # The job writes the project's first tests.
    return OldTests(change, changed, [*tests, *changed], bool(builds)) if changed else None


def _test_matcher(terms: LandingTerms) -> Callable[[str], bool]:
    if terms.tests is not None:
        return matcher(terms.tests)
    is_listed = matcher((_FOLDERS, "!*.md"))
    return lambda path: is_listed(path) or is_a_file_of_tests(path)


def _deleted(change: Change, is_a_test: Callable[[str], bool]) -> list[Entry]:
    if all(entry.mode != changes.ABSENT for entry in change.by_path.values()):
        return []
    deleted = (entry for entry in change.entries("-M30%") if entry.mode == changes.ABSENT)
    return [entry for entry in deleted if is_a_test(entry.path) and not _DATA.fullmatch(entry.path)]


def _findings(entries: list[Entry], fault: str) -> list[Finding]:
    return [Finding(entry.path, entry.id, fault, question="changed_tests") for entry in entries]


def _settings(change: Change) -> list[Entry]:
    is_for_tests, is_mixed = matcher(_SETTINGS), matcher(_MIXED)
    return [
        entry
        for path, entry in change.by_path.items()
        if is_for_tests(path)
        or (
            is_mixed(path)
            and _on_tests(path, change.read(entry.old_id)) != _on_tests(path, change.read(entry.id))
        )
    ]


def _builds(change: Change) -> list[Entry]:
    """Returns the Makefiles whose change does more than name files that the job adds or removes."""
    is_a_build, entries = matcher(_BUILDS), change.by_path.values()
    come_or_gone = (e for e in entries if e.is_new or e.mode == changes.ABSENT)
    stems = {Path(entry.path).stem for entry in come_or_gone if not is_a_build(entry.path)}

    def words(blob: str) -> list[str]:
        return [word for word in change.read(blob).split() if Path(word).stem not in {*stems, "\\"}]

    return [e for e in entries if is_a_build(e.path) and words(e.old_id) != words(e.id)]


def _on_tests(path: str, content: str) -> object:
    """Returns what a file of mixed settings says about tests."""
    name, content = os.path.basename(path), content.removeprefix("\ufeff")
    try:
        if name == "pyproject.toml":
            table = tomllib.loads(content).get("tool", {})
        elif name == "package.json":
            table = json.loads(content or "{}")
            table |= table.get("scripts", {})
        elif name == "setup.cfg":
            table = dict(re.findall(r"(?ms)^\[(.*?)\](.*?)(?=^\[|\Z)", content))
        elif name.startswith("vite."):
            return "test" in content and content
        else:
            return [line.strip() for line in content.splitlines() if _OF_TESTS.search(line)]
        return {key: value for key, value in table.items() if _OF_TESTS.search(key)}
    except (ValueError, AttributeError, TypeError, RecursionError):
        return content
