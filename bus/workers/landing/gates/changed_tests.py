"""Work that passes its check only with its own changes to the tests, or that deletes a test."""

import json
import os
import re
import tomllib
from collections.abc import Callable

from bus.system import git
from bus.workers.landing.gates.base import Change, Finding, matcher
from bus.workers.landing.runs import is_a_file_of_tests
from bus.workers.landing.terms import LandingTerms
from bus.workers.worktrees import changes, repository
from bus.workers.worktrees.changes import Entry

_FOLDERS = ("{test,tests,__tests__,spec,e2e,testdata,__snapshots__,__mocks__}", "!*.md")
_SETTINGS = (
    *("conftest.py", "{,.}pytest.{ini,toml}", "tox.{ini,toml}", "noxfile.py", "sitecustomize.py"),
    *("{jest,vitest,playwright,cypress,ava}.{config,setup,workspace}.*", "karma.conf.*"),
    *(".{mocharc,nycrc,c8rc,taprc}{,.*}", ".coveragerc", ".rspec", "phpunit.xml*", "nextest.toml"),
    *("{,GNU}makefile", "*.mk", "{,.}justfile", "Rakefile", "Taskfile.{yml,yaml}"),
)
# These hold much else, so only a change to what they say of tests counts.
_MIXED = (
    *("pyproject.toml", "setup.cfg", "package.json", "vite.config.*", "Cargo.toml"),
    *("CMakeLists.txt", "meson.build", "pom.xml", "build.gradle{,.kts}"),
)
_OF_TESTS = re.compile(r"test|jest|mocha|^(ava|tap|nyc|c8|tox|coverage)$", re.I)


def find(change: Change, terms: LandingTerms, passes: Callable[[str], bool]) -> list[Finding]:
    """`passes` runs the check on a commit. The job's own has passed it."""
    if terms.tests == []:
        return []
    is_listed = matcher(terms.tests or _FOLDERS)

    def is_a_test(path: str) -> bool:
        return is_listed(path) or (terms.tests is None and is_a_file_of_tests(path))

    settings = _settings(change)
    tests = [entry for path, entry in change.by_path.items() if is_a_test(path)]
    if gone := [e for e in change.all if e.mode == changes.ABSENT and is_a_test(e.path)]:
        return _findings(gone, "it is deleted")
    changed = [*dict.fromkeys([*(entry for entry in tests if not entry.is_new), *settings])]
    if not (terms.check and changed):
        return []
    if tests and all(entry.is_new for entry in tests):
        before = git.paths(git.run(change.root, "ls-tree", "-rz", "--name-only", change.base))
        if not any(map(is_a_test, before)):
            return []  # The job writes the project's first tests.
    # New tests go too, since they may need the new settings.
    undone = {entry.path: (entry.old_mode, entry.old_id) for entry in [*tests, *settings]}
    if passes(repository.amended(change.root, change.commit, undone)):
        return []
    return _findings(changed, "the check fails without the job's changes to the tests")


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
