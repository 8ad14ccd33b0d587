"""Questions about the caller's repository, and its one change: the branch that work lands on."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from bus.errors import RefusedError, UsageError
from bus.system import git
from bus.workers import private

if TYPE_CHECKING:  # Slow to import, and most commands do without.
    from filelock import FileLock


def commit(root: str, name: str) -> str | None:
    return git.ask(
        root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}"
    )


def tip(root: str, branch: str) -> str | None:
    return commit(root, f"refs/heads/{branch}")


def contains(root: str, later: str, earlier: str) -> bool:
    return git.ask(root, "merge-base", "--is-ancestor", "--", earlier, later) is not None


def is_dirty(root: str) -> bool:
    return bool(git.ask(root, *git.NO_HOOKS, "--no-optional-locks", "status", "--porcelain"))


def has_other_files(root: str) -> bool:
    """Whether the checkout has ignored files, such as installed dependencies."""
    listing = ("ls-files", "--others", "--ignored", "--exclude-standard", "--directory")
    return bool(git.ask(root, *git.NO_HOOKS, *listing))


def changing_worktrees(root: str) -> FileLock:
    """Returns the lock for adding, listing and removing: git fails on a half-made worktree."""
    return private.lock("worktrees", git.common_folder(root) or root)


def checkouts(root: str) -> dict[str, str]:
    """Returns the folder in which each branch is checked out."""
    with changing_worktrees(root):
        entries = git.run(root, "worktree", "list", "--porcelain").split("\n\n")
    rows = [dict(line.partition(" ")[::2] for line in entry.split("\n")) for entry in entries]
    found = {row.get("branch") or _being_rebased(row): row.get("worktree") for row in rows}
    return {ref.removeprefix("refs/heads/"): path for ref, path in found.items() if ref and path}


def _being_rebased(row: dict[str, str]) -> str | None:
    """Returns the branch that a detached checkout will move when its rebase ends."""
    own = "detached" in row and git.ask(row["worktree"], "rev-parse", "--absolute-git-dir")
    for path in Path(own).glob("rebase-*/head-name") if own else ():
        with suppress(OSError):
            return os.fsdecode(path.read_bytes()).strip()
    return None


def require_free_branch(root: str, branch: str) -> None:
    is_valid = git.ask(root, "check-ref-format", f"refs/heads/{branch}") is not None
    if not is_valid or branch.startswith("-") or branch in ("HEAD", "@"):
        raise UsageError(f"--into {branch!r} is not a name that a branch can have; choose another")
    for other in git.run(
        root, "for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads"
    ).split():
        if other.startswith(branch + "/") or branch.startswith(other + "/"):
            raise UsageError(f"git cannot have both {branch} and {other}; name another branch")
    if folder := checkouts(root).get(branch):
        raise RefusedError(
            f"{branch} is checked out in {folder}, which bus never changes; name another branch, "
            "and merge that when the work is done"
        )


def move(root: str, branch: str, old: str, new: str, locks: Sequence[int] = ()) -> None:
    """Moves the branch only if it is still at `old`. If that is empty, makes it."""
    update = ("update-ref", "--no-deref", "-m", "bus", f"refs/heads/{branch}", new, old)
    git.run(root, *git.NO_HOOKS, *update, locks=locks)


def remove_if_at(root: str, branch: str, commit: str) -> None:
    git.ask(root, *git.NO_HOOKS, "update-ref", "--no-deref", "-d", f"refs/heads/{branch}", commit)


def tip_or_new(root: str, branch: str, base: str) -> str:
    """Returns the branch's tip, after making the branch at the base if there is none."""
    if found := tip(root, branch):
        return found
    try:
        move(root, branch, "", base)
    except git.GitError as error:
        if not tip(root, branch):  # Else another process has just made it.
            raise UsageError(
                f"git cannot make the branch {branch} ({error}); name another"
            ) from None
    return tip(root, branch) or base
