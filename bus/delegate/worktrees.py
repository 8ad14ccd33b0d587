"""A child's own git worktree. bus deletes none that a child has been started in."""

import os
import subprocess

from bus.errors import BusError, UsageError
from bus.mail.places import git


def repository(folder: str) -> str:
    root = git(folder, "rev-parse", "--show-toplevel")
    if not root or not git(folder, "rev-parse", "--verify", "HEAD"):
        raise UsageError(f"{folder} is not in a git repository with a commit; leave out --worktree")
    return root


def is_dirty(root: str) -> bool:
    return bool(git(root, "status", "--porcelain"))


def add(root: str, label: str) -> tuple[str, str]:
    """Beside the repository, on a new branch from its HEAD. Returns the folder and the branch."""
    folder, branch = f"{root}-{label}", f"bus/{label}"
    command = ["git", "-C", root, "worktree", "add", "--quiet", "-b", branch, folder, "HEAD"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode:
        words = " ".join(os.fsdecode(done.stderr).split())
        raise BusError(f"git could not add the worktree ({words}); fix that, or use another name")
    return folder, branch


def counterpart(folder: str, root: str, worktree: str) -> str:
    inside = os.path.join(worktree, os.path.relpath(os.path.realpath(folder), root))
    return os.path.normpath(inside) if os.path.isdir(inside) else worktree


def discard(root: str, worktree: str, branch: str) -> None:
    """Unforced, so git keeps anything that has changed."""
    git(root, "worktree", "remove", worktree)
    git(root, "branch", "--delete", branch)
