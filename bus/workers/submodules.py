"""Fills in a worktree's submodules, and finds commits that would be lost with them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from bus.system import git
from bus.workers import repository

if TYPE_CHECKING:
    from bus.workers.worktrees import Worktree

_GITLINK = "160000"


def update(worktree: Worktree) -> None:
    """Checks out the commits in the index, from the caller's checkout where that has them."""
    _update(worktree.git, worktree.folder, worktree.root)


def _update(run: Callable[..., str], folder: str, checkout: str) -> None:
    """`run` runs git in the folder."""
    if not os.path.isfile(os.path.join(folder, ".gitmodules")):
        return
    listed = git.ask(folder, "config", "-z", "-f", ".gitmodules", "--get-regexp", r"\.path$")
    for entry in git.paths(listed):
        key, _, path = entry.partition("\n")
        inner, source = os.path.join(folder, path), os.path.join(checkout, path)
        try:
            wanted = run("rev-parse", "--verify", "--quiet", f":0:{path}")
        except git.GitError:  # It has been removed, or is in conflict.
            continue
        # Without --checkout, .gitmodules would choose how.
        updating = ("submodule", "update", "--quiet", "--checkout")
        if _has(source, wanted):
            if os.path.exists(os.path.join(inner, ".git")) and not _has(inner, wanted):
                git.ask(inner, *git.NO_HOOKS, "fetch", "--quiet", "--", source, wanted)
            name = key.removesuffix(".path")
            local = (f"{name}.url={source}", f"{name}.active=true", "protocol.file.allow=always")
            options = [word for setting in local for word in ("-c", setting)]
            run(*options, *updating, "--", path)
            if origin := git.ask(source, "config", "--get", "remote.origin.url"):
                git.ask(inner, "config", "remote.origin.url", origin)
        else:
            run(*updating, "--init", "--", path)
        _update(partial(git.run, inner, *git.NO_HOOKS), inner, source)


def _has(folder: str, commit: str) -> bool:
    return os.path.exists(os.path.join(folder, ".git")) and bool(repository.commit(folder, commit))


def require_no_other_repository(worktree: Worktree) -> None:
    """Raises `GitError` if the index names a repository that is not one of git's submodules.

    git looks inside each under that repository's own settings, which can name programs to run.
    """
    modules = Path(worktree.git_folder, "modules").resolve()
    for inner in _repositories(worktree.git, worktree.folder):
        found = git.ask(inner, "rev-parse", "--git-common-dir")
        if not (found and Path(inner, found).resolve().is_relative_to(modules)):
            path = os.path.relpath(inner, worktree.folder)
            raise git.GitError(
                f"{path} is a repository of its own; `git rm --cached` it, then remove its .git"
            )


def _repositories(run: Callable[..., str], folder: str) -> Iterator[str]:
    """Yields the folders of the repositories in the index, each before those inside it."""
    for entry in git.paths(run("ls-files", "-z", "--stage")):
        if entry.startswith(_GITLINK):
            inner = os.path.join(folder, entry.partition("\t")[2])
            if os.path.lexists(os.path.join(inner, ".git")):
                yield inner
                yield from _repositories(partial(git.run, inner, *git.NO_HOOKS), inner)


def with_unshared_commits(worktree: Worktree, since: str) -> list[str]:
    """Returns the submodules that now point at a commit which only this worktree has."""
    options = ("--raw", "-z", "--no-abbrev", "--no-renames", "--ignore-submodules=none")
    fields = git.paths(worktree.git("diff", *options, since, "HEAD", "--"))
    unshared = []
    for change, path in zip(fields[::2], fields[1::2], strict=True):
        _, mode, _, commit, _ = change.split()
        if mode == _GITLINK and not _has(os.path.join(worktree.root, path), commit):
            inner = os.path.join(worktree.folder, path)
            if not git.ask(inner, "for-each-ref", "--contains", commit, "refs/remotes"):
                unshared.append(path)
    return unshared
