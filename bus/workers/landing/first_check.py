"""Checks where a pool's work starts, before any child is paid to find that the check is broken."""

import os
from collections.abc import Callable
from typing import Any

from bus import text
from bus.system import git
from bus.workers.landing import branches, staging
from bus.workers.landing.terms import LandingTerms

_INSTALLED = {
    "node_modules": "npm ci",
    ".venv": "python3 -m venv .venv && .venv/bin/pip install -e .",
}


def is_due(terms: LandingTerms, start: str | None) -> bool:
    return bool(terms.check) and not (terms.has_worktree and branches.has_passed(terms, f"{start}"))


def run(
    terms: LandingTerms, start: str | None, env: dict[str, str], look: Callable[[], None]
) -> dict[str, Any] | None:
    """If the check fails twice, returns the `commit`, the end of the `output`, and a `hint`."""
    with staging.turn(terms, env, look) as stage:
        for _ in range(2):
            in_staging = start and terms.has_worktree
            result = stage.check(f"{start}", f"{start}") if in_staging else stage.check_in_place()
            if result.passed:
                return None
    causes = _likely_causes(terms, result.output) if in_staging else []
    hint = " ".join([*causes, "If the jobs are to mend the check, add --even-if-failing."])
    return {"commit": start, "passed": False, "output": result.output, "hint": hint}


def _likely_causes(terms: LandingTerms, output: str) -> list[str]:
    """The output itself names the sandbox and an editable install, if those are likely."""
    root, causes = f"{terms.root}", []

    def listed(*options: str) -> list[str]:
        found = git.ask(root, "ls-files", "-z", "--exclude-standard", "--directory", *options)
        return [path.rstrip("/") for path in git.paths(found)]

    def named(paths: list[str]) -> list[str]:
        return [path for path in paths if os.path.basename(path) in output][:10]

    ignored = [path for path in listed("-oi") if "cache" not in path and path not in terms.include]
    installed = [path for path in ignored if os.path.basename(path) in _INSTALLED]

    def not_installed(paths: list[str]) -> list[str]:
        """A venv may ignore itself, and is then listed file by file, and as untracked too."""
        return [path for path in paths if _INSTALLED.keys().isdisjoint(path.split("/"))]

    others = not_installed(ignored)
    if installed and not terms.setup:
        command = _INSTALLED[os.path.basename(installed[0])]
        causes.append(
            f'A new worktree has no {installed[0]}: add a line such as `setup = "{command}"` at '
            "the top of bus.toml, and run `bus trust`."
        )
    if lacking := named(others) or (not causes and others[:10]):
        causes.append(
            f"A new worktree lacks what git ignores ({text.line(', '.join(lacking), 300)}): if "
            f"the check needs that, add a line such as `{lacking[0]}` to .worktreeinclude, and "
            "run `bus trust`."
        )
    if uncommitted := listed("-m") + named(not_installed(listed("-o"))):
        causes.append(f"It lacks your changes to {text.line(', '.join(uncommitted), 300)} too.")
    return causes
