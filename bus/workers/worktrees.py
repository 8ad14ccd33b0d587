"""A child's own git worktree. bus deletes none that a child has been started in."""

import os

from bus.errors import BusError, UsageError
from bus.system import git


def repository(folder: str) -> str:
    root = git.ask(folder, "rev-parse", "--show-toplevel")
    if not root or not git.ask(folder, "rev-parse", "--verify", "HEAD"):
        raise UsageError(f"{folder} is not in a git repository with a commit; leave out --worktree")
    return root


def is_dirty(root: str) -> bool:
    return bool(git.ask(root, "status", "--porcelain"))


def add(root: str, label: str) -> tuple[str, str]:
    """Beside the repository, on a new branch from its HEAD. Returns the folder and the branch."""
    folder, branch = f"{root}-{label}", f"bus/{label}"
    try:
        git.run(root, "worktree", "add", "--quiet", "-b", branch, folder, "HEAD")
    except git.GitError as error:
        raise BusError(
            f"git could not add the worktree ({error}); fix that, or use another name"
        ) from None
    return folder, branch


def counterpart(folder: str, root: str, worktree: str) -> str:
    inside = os.path.join(worktree, os.path.relpath(os.path.realpath(folder), root))
    return os.path.normpath(inside) if os.path.isdir(inside) else worktree


def discard(root: str, worktree: str, branch: str) -> None:
    """Unforced, so git keeps anything that has changed."""
    git.ask(root, "worktree", "remove", worktree)
    git.ask(root, "branch", "--delete", branch)
