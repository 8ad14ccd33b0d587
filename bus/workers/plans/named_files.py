"""Finds the files that a plan tells its children of, and that their worktrees will lack."""

import os
import re

from bus.system import git
from bus.workers.plans.model import Plan

_MOST = 1000


def lacking(plan: Plan, folder: str, include: list[str]) -> list[str]:
    """Returns those that are in the checkout, but are neither tracked nor copied by `include`."""
    lines = {line for item in plan.items if not item.is_ticked for line in item.body.split("\n")}
    words = {word.rstrip(".") for line in lines for word in re.findall(r"[\w./-]+", line)}
    inside = (word for word in words if "." in word and word[0] != "/" and ".." not in word)
    files = sorted(word for word in inside if os.path.isfile(os.path.join(folder, word)))[:_MOST]
    copied = [f"--exclude={pattern}" for pattern in include]
    return git.paths(git.ask(folder, "ls-files", "-zo", *copied, "--", *files)) if files else []
