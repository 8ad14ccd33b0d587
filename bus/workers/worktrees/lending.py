"""Lends a worktree to a confined command, with a stand-in for the git folder that it may write.

Many projects install hooks, change git's settings or stash in their set-up or their check. All
that then works, and is gone afterwards.
"""

import os
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bus.workers import private
from bus.workers.commands import Result, Runner
from bus.workers.worktrees import checkout
from bus.workers.worktrees.checkout import Checkout

_COPIED = ("config", "config.worktree", "HEAD", "index", "packed-refs", "refs", "reftable", "hooks")
_LEFT_OUT = ("worktrees", "objects", "logs", "commondir", "ORIG_HEAD", "FETCH_HEAD")


def run(
    place: Checkout, command: str, runner: Runner, folder: str = "", *, is_setup: bool = False
) -> Result:
    """Runs the command in that folder of the worktree, or else at its top."""
    folder = folder or place.folder
    if not runner.rules:
        return runner.run(command, folder)
    real = Path(place.git_folder)
    # The path is the same each time, since a build may remember it.
    top = private.made(private.of_project(runner.rules.checkout) / "lent") / private.digest(
        place.folder
    )
    own = top / "worktrees" / real.name
    try:
        checkout.remove(str(top))
        _imitate(real.parents[1], top)
        _imitate(real, own)
        (own / "commondir").write_text("../..\n")
        (top / "objects/info").mkdir(parents=True)
        (top / "objects/info/alternates").write_bytes(os.fsencode(f"{real.parents[1]}/objects\n"))
        replace(place, git_folder=str(own)).restore_link()
        return runner.run(command, folder, [place.folder, str(top)], is_setup=is_setup)
    finally:
        with suppress(OSError):
            place.restore_link()
        checkout.remove(str(top))


def _imitate(real: Path, made: Path) -> None:
    """What is not copied is linked, and so can only be read."""
    made.mkdir(parents=True)
    for path in real.iterdir():
        if path.name in _LEFT_OUT or path.name.endswith(".lock"):
            continue
        with suppress(FileNotFoundError, shutil.Error):  # git is at work there meanwhile.
            if path.name not in _COPIED or path.is_symlink():
                (made / path.name).symlink_to(path)
            elif path.is_dir():
                shutil.copytree(path, made / path.name, symlinks=True)
            else:
                shutil.copy2(path, made)
