"""Runs git in a folder, whatever repository the caller's environment names."""

import os
import subprocess

from bus.errors import BusError
from bus.system import environment


class GitError(BusError):
    """Its text is what git said."""


def run(folder: str, *arguments: str, timeout: float | None = None) -> str:
    """Returns what git prints."""
    try:
        done = subprocess.run(
            ["git", "-C", folder, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=environment.for_program(),
            timeout=timeout,
            check=False,
        )
    except (OSError, subprocess.SubprocessError) as error:
        raise GitError(str(error)) from None
    if done.returncode:
        raise GitError(" ".join(os.fsdecode(done.stderr).split()))
    return os.fsdecode(done.stdout).strip()


def ask(folder: str, *arguments: str) -> str | None:
    """Returns what a query prints, or None if it has no answer there."""
    try:
        return run(folder, *arguments, timeout=30)
    except GitError:
        return None


def common_folder(folder: str) -> str | None:
    """Returns the git folder that a repository's worktrees share."""
    found = ask(folder, "rev-parse", "--git-common-dir")  # --path-format came only in git 2.31.
    return found and os.path.realpath(os.path.join(folder, found))
