"""Questions about the user's repository, and the commits and refs that bus adds to it."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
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


def tree(root: str, commit: str) -> str:
    return git.run(root, "rev-parse", f"{commit}^{{tree}}")


def contains(root: str, later: str, earlier: str) -> bool:
    return git.ask(root, "merge-base", "--is-ancestor", "--", earlier, later) is not None


def former_tips(root: str, branch: str) -> list[str]:
    """Returns the commits at which the branch has stood, as far as git remembers."""
    return (git.ask(root, "rev-list", "--walk-reflogs", f"refs/heads/{branch}", "--") or "").split()


def is_dirty(root: str) -> bool:
    return bool(git.ask(root, "--no-optional-locks", "status", "--porcelain"))


def has_other_files(root: str) -> bool:
    """Whether the checkout has ignored files, such as installed dependencies."""
    listing = ("ls-files", "--others", "--ignored", "--exclude-standard", "--directory")
    return bool(git.ask(root, *listing))


def ignored_among(root: str, paths: Sequence[str]) -> list[str]:
    """Returns those of the checkout's paths that git ignores."""
    asking = ("check-ignore", "-z", "--stdin")
    # Without "./", git would take a name that starts with a colon for a pattern.
    found = git.ask(root, *asking, stdin="".join(f"./{p}\0" for p in paths)) if paths else None
    return [path.removeprefix("./") for path in git.paths(found)]


def has_pre_commit_hook(root: str) -> bool:
    hook = git.run(root, "rev-parse", "--git-path", "hooks/pre-commit", with_hooks=True)
    return os.access(os.path.join(root, hook), os.X_OK) or any(
        event == "pre-commit" for _, event in git.configured_hooks(root)
    )


def changing_worktrees(root: str) -> FileLock:
    """Returns the lock for adding, listing and removing: git fails on a half-made worktree."""
    return private.lock("worktrees", private.of_project(root).name)


def checkouts_of(root: str, branch: str) -> list[str]:
    """Returns the folders in which the branch is checked out.

    Where file names ignore case, so do branches, and git keeps the spelling that was typed.
    """
    with changing_worktrees(root):
        entries = git.run(root, "worktree", "list", "--porcelain").split("\n\n")
    rows = [dict(line.partition(" ")[::2] for line in entry.split("\n")) for entry in entries]
    wanted = f"refs/heads/{branch}".casefold()
    return [
        row["worktree"]
        for row in rows
        if (row.get("branch") or _being_rebased(row) or "").casefold() == wanted
    ]


def _being_rebased(row: dict[str, str]) -> str | None:
    """Returns the branch that a detached checkout will move when its rebase ends."""
    own = "detached" in row and git.ask(row["worktree"], "rev-parse", "--absolute-git-dir")
    for path in Path(own).glob("rebase-*/head-name") if own else ():
        with suppress(OSError):
            return os.fsdecode(path.read_bytes()).strip()
    return None


def require_free_branch(root: str, branch: str) -> None:
    is_valid = git.ask(root, "check-ref-format", f"refs/heads/{branch}") is not None
    if not is_valid or branch.startswith("-") or branch.upper() in ("HEAD", "@"):
        raise UsageError(f"--into {branch!r} is not a name that a branch can have; choose another")
    others = git.run(root, "for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").split()
    for other in [] if branch in others else others:
        first, second = sorted((other.casefold(), branch.casefold()))
        if first == second:
            raise UsageError(f"--into {branch} differs from {other} only in case; write {other}")
        if second.startswith(first + "/"):
            raise UsageError(f"git cannot have both {branch} and {other}; name another branch")
    for folder in checkouts_of(root, branch):
        raise RefusedError(
            f"{branch} is checked out in {folder}, which bus never changes; name another branch, "
            "and merge that when the work is done"
        )


def change(root: str, *arguments: str, locks: Sequence[int] = ()) -> str:
    """Runs a git command that writes to the repository, with no hook."""
    return git.run(root, *git.without_hooks(root), *arguments, locks=locks)


def move(root: str, branch: str, old: str, new: str, locks: Sequence[int] = ()) -> None:
    """Moves the branch only if it is still at `old`. If that is empty, makes it."""
    update = ("update-ref", "--no-deref", "--create-reflog", "-m", "bus", f"refs/heads/{branch}")
    change(root, *update, new, old, locks=locks)


def remove_if_at(root: str, branch: str, commit: str) -> None:
    with suppress(git.GitError):
        change(root, "update-ref", "--no-deref", "-d", f"refs/heads/{branch}", commit)


@cache
def _identity(root: str) -> tuple[str, ...]:
    """Returns the options that give bus's name to commits, if git has none for the user."""
    has_one = git.ask(root, "var", "GIT_COMMITTER_IDENT")
    return () if has_one else ("-c", "user.name=bus", "-c", "user.email=bus@localhost")


def new_commit(
    root: str,
    tree: str,
    parents: Sequence[str],
    message: str,
    signing: Mapping[str, str] | None = None,
) -> str:
    """Makes a commit that is on no branch. `signing` holds git's settings for a signature.

    Signing fails with a `GitError` if it needs a person.
    """
    settings = {"i18n.commitEncoding": "UTF-8", **(signing or {})}
    options = [word for pair in settings.items() for word in ("-c", "=".join(pair))]
    making = ["commit-tree", "-S" if signing else "--no-gpg-sign", tree]
    making += [word for parent in dict.fromkeys(parents) for word in ("-p", parent)]
    nobody = {"DISPLAY": "", "WAYLAND_DISPLAY": "", "GPG_TTY": "", "SSH_ASKPASS_REQUIRE": "never"}
    patience = 10 if signing else None
    return git.run(
        root, *_identity(root), *options, *making, stdin=message, env=nobody, timeout=patience
    )


def amended(root: str, commit: str, entries: Mapping[str, tuple[str, str]]) -> str:
    """Makes a commit like this one, but with those entries."""
    parents = git.run(root, "rev-parse", f"{commit}^@").split()
    return new_commit(
        root, tree_with(root, commit, entries), parents, "With some files as they were"
    )


def tree_with(root: str, commit: str, entries: Mapping[str, tuple[str, str]]) -> str:
    """Returns the commit's tree, with that mode and id at each path. Mode 0 removes one."""
    removals_first = sorted(entries.items(), key=lambda entry: entry[1])
    lines = "".join(f"{mode} {blob}\t{path}\0" for path, (mode, blob) in removals_first)
    plain = (*git.without_hooks(root), "-c", "core.splitIndex=false", "-c", "index.sparse=false")
    with tempfile.TemporaryDirectory() as folder:
        env = {"GIT_INDEX_FILE": f"{folder}/index"}
        git.run(root, *plain, "read-tree", commit, env=env)
        git.run(root, *plain, "update-index", "-z", "--index-info", stdin=lines, env=env)
        return git.run(root, *plain, "write-tree", env=env)
