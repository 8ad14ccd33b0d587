"""Finds the files that a plan tells its children of, and that their worktrees will lack."""

import os
import re

from bus.system import git
from bus.workers.plans.model import Plan
from bus.workers.worktrees.disposable import is_disposable

_MOST = 1000


def lacking(plan: Plan, folder: str, include: list[str]) -> list[str]:
    """Returns the checkout's untracked ones, less those that `include` copies or `setup` makes."""
    lines = {line for item in plan.items if not item.is_ticked for line in item.body.split("\n")}
    words = {word.rstrip(".") for line in lines for word in re.findall(r"[\w./-]+", line)}
    inside = (word for word in words if "." in word and word[0] != "/" and ".." not in word)
    files = sorted(word for word in inside if os.path.isfile(os.path.join(folder, word)))[:_MOST]

    def untracked(*exclusions: str) -> set[str]:
        return {*git.paths(git.ask(folder, "ls-files", "-zo", *exclusions, "--", *files))}

    if not files:
        return []
    # Only ignored files are copied.
    found = untracked("--exclude-standard") | untracked(*(f"--exclude={each}" for each in include))
    return sorted(path for path in found if not is_disposable(f"{folder}/{path.split('/')[0]}"))
