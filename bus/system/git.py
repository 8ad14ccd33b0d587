"""Runs git in a folder, whatever repository the caller's environment names."""

import os
import subprocess
from collections.abc import Sequence

from bus.errors import BusError
from bus.system import environment

NO_HOOKS = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false")
"""Options that keep git from running programs that a child could have written."""


class GitError(BusError):
    """Its text is what git said."""


def run(
    folder: str,
    *arguments: str,
    timeout: float | None = None,
    stdin: str = "",
    locks: Sequence[int] = (),
) -> str:
    """Returns what git prints. It has no terminal, so it asks nothing and ignores Ctrl-C."""
    try:
        done = subprocess.run(
            ["git", "-C", folder, *arguments],
            input=os.fsencode(stdin),
            capture_output=True,
            env=environment.for_program(),
            timeout=timeout,
            check=False,
            start_new_session=True,
            pass_fds=locks,
        )
    except (OSError, subprocess.SubprocessError) as error:
        raise GitError(str(error)) from None
    if done.returncode:
        said = " ".join(os.fsdecode(done.stderr or done.stdout).split())
        raise GitError(said or f"git exited with status {done.returncode}")
    return os.fsdecode(done.stdout).removesuffix("\n")


def ask(folder: str, *arguments: str, stdin: str = "") -> str | None:
    """Returns what a query prints, or None if it has no answer there."""
    try:
        return run(folder, *arguments, timeout=120, stdin=stdin)
    except GitError:
        return None


def paths(printed: str | None) -> list[str]:
    """Splits the output of a command that was given `-z`."""
    return [path for path in (printed or "").split("\0") if path]


def common_folder(folder: str) -> str | None:
    """Returns the git folder that a repository's worktrees share."""
    found = ask(folder, "rev-parse", "--git-common-dir")  # --path-format came only in git 2.31.
    return found and os.path.realpath(os.path.join(folder, found))
