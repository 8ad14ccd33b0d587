"""Removes worktrees, but none that holds something which exists nowhere else."""

import time

from bus.system import git
from bus.workers import private
from bus.workers.worktrees import (
    catch_up,
    changes,
    content,
    format_2,
    merged,
    repository,
    submodules,
)
from bus.workers.worktrees import worktree as worktrees
from bus.workers.worktrees.worktree import Worktree

_KEEP_SAVED = 30 * 86_400  # Seconds.
_OWN_REFS = ("refs/heads", "refs/stash")


def only_there(worktree: Worktree, commit: str) -> list[str]:
    """Returns its paths that are not as in the commit, as it was given them, or disposable."""
    root = worktree.root
    edits = [entry.path for entry in changes.between(root, commit, content.tree(worktree))]
    inner = submodules.with_own_work(worktree.checkout, root, *_OWN_REFS)
    return sorted({*edits, *inner, *content.left_behind(worktree)})


def remove_if_landed(worktree: Worktree) -> list[str]:
    """Removes a worktree whose work has landed. Returns the paths for which it is kept, if any."""
    assert worktree.landed
    if worktree.is_locked_by_the_user:
        return ["(your `git worktree lock`)"]
    try:
        content.base_of(worktree)
        kept = only_there(worktree, worktree.landed)
    except git.GitError as error:
        return [f"({error})"]
    if not kept:
        worktree.remove()
    return kept


def is_merged_into(worktree: Worktree, commit: str) -> bool:
    """Whether that commit has all of its branch, and it has no uncommitted content."""
    root, head = worktree.root, worktree.head()
    ends = filter(None, {head, repository.tip(root, worktree.branch)})
    return (
        all(merged.has_all_of(root, commit, end) for end in ends)
        and content.tree(worktree) == repository.tree(root, head)
        and not submodules.with_own_work(worktree.checkout, root, *_OWN_REFS)
    )


def remove_unused(root: str, *, only_landed: bool = False) -> list[str]:
    """Removes bus's worktrees whose work has landed or been merged. Returns their folders."""
    worktrees.remove_abandoned(root)
    format_2.adopt(root)
    removed = []
    for worktree in worktrees.all_of(root):
        try:
            if (only_landed and (worktree.is_from_format_2 or not worktree.landed)) or (
                worktree.folder == root
            ):
                continue
            if not _is_starting(worktree) and (lock := worktree.lock()):
                with lock:
                    removed += [worktree.folder] if _remove_if_safe(root, worktree.folder) else []
        except (OSError, git.GitError):
            continue  # Another process has just removed it, or it is damaged and is kept.
    return removed


def _is_starting(worktree: Worktree) -> bool:
    """Whether it was given to a job so lately that its supervisor may be yet to lock it."""
    age = time.time() - worktrees.record_of(worktree.root, worktree.folder).stat().st_mtime
    return not worktree.is_set_up and age < private.TIME_TO_START


def _remove_if_safe(root: str, folder: str) -> bool:
    worktree = worktrees.find(root, folder)  # Again, now that nobody else can change it.
    if not worktree or worktree.moving or worktree.is_locked_by_the_user:
        return False
    if worktree.landed and not remove_if_landed(worktree):
        return True
    targets = worktree.into and repository.tip(root, worktree.into), repository.commit(root, "HEAD")
    is_merged = any(is_merged_into(worktree, target) for target in targets if target)
    if is_safe := is_merged and not content.left_behind(worktree):
        worktree.remove()
    return is_safe


def prune_saved(root: str) -> None:
    """Deletes the refs of content that was saved over 30 days ago, from worktrees that are gone."""
    in_use = set(map(catch_up.saved_ref, worktrees.all_of(root)))
    listing = ("for-each-ref", "--format=%(refname) %(committerdate:unix)", catch_up.SAVED)
    for ref, _, saved_at in (row.partition(" ") for row in git.run(root, *listing).splitlines()):
        if ref not in in_use and time.time() - int(saved_at or 0) > _KEEP_SAVED:
            repository.change(root, "update-ref", "-d", ref)
