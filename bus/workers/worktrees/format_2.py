"""Takes over the worktrees that format 2 recorded, each in a file in its own git folder."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from bus.system import git
from bus.workers import private
from bus.workers.worktrees import catch_up, changes, content, repository
from bus.workers.worktrees import worktree as worktrees
from bus.workers.worktrees.worktree import Worktree


def adopt(root: str) -> None:
    """Gives each a record of today's kind. It passes over one that makes no sense."""
    for file in Path(git.common_folder(root) or root).glob("worktrees/*/bus.json"):
        with (
            private.lock("format 2", str(file)),
            suppress(OSError, ValueError, TypeError, LookupError, AttributeError, git.GitError),
        ):
            if worktree := _linked(root, file.parent, json.loads(file.read_bytes())):
                worktree.save()
                file.unlink()


def _linked(root: str, git_folder: Path, old: dict[str, Any]) -> Worktree | None:
    """A child can write its git folder, so a folder counts only if it links back to that."""
    link = git_folder / (git_folder / "gitdir").read_text().removesuffix("\n")
    back = os.fsdecode(link.read_bytes()).removeprefix("gitdir: ").removesuffix("\n")
    folder, branch = str(link.parent.resolve()), old["branch"]
    is_ours = branch.startswith(("bus/", "bus-")) and repository.tip(root, branch)
    if not (is_ours and link.name == ".git" and (link.parent / back).samefile(git_folder)):
        return None
    base = repository.commit(root, old["base"])
    if not base or worktrees.find(root, folder):
        return None
    worktree = Worktree(root, folder, str(git_folder), branch, base, old["into"], old["job"])
    worktree.copied = [path + "" for path in old["copied"]]
    worktree.is_set_up, worktree.is_from_format_2 = bool(old["is_set_up"]), True
    (git_folder / "bus-in-use").touch()
    _note_what_it_was_given(worktree, old)
    if worktree.into and (tip := repository.tip(root, worktree.into)):
        _note_its_landing(worktree, old, tip)
    return worktree


def _note_what_it_was_given(worktree: Worktree, old: dict[str, Any]) -> None:
    def stamp(folder: str, path: str) -> str:
        with suppress(OSError):
            facts = Path(folder, path).lstat()
            return f"{facts.st_size} {facts.st_mtime_ns}"
        return "gone"

    stamps = {path: stamp(worktree.root, path) for path in worktree.copied} | old["from_setup"]
    given = [path for path, was in stamps.items() if stamp(worktree.folder, path) == was]
    for entry, files in content.ignored_files(worktree).items():
        given += files if entry.startswith(tuple(old["others_ignored"])) else []
    worktree.given = {path: worktree.fingerprint(path) for path in given}


def _note_its_landing(worktree: Worktree, old: dict[str, Any], tip: str) -> None:
    """In a check, HEAD was the commit to land, and the check wrote among the child's files."""
    root = worktree.root
    if old["checking"] and (work := repository.commit(root, old["checking"][1])):
        base = git.run(root, "merge-base", work, tip)
        worktree.moving = [base, work, base]
    elif old["has_landed"] and repository.contains(root, tip, head := worktree.head()):
        worktree.landed = head


def set_aside_what_its_check_wrote(worktree: Worktree, uncommitted: list[str] | None) -> None:
    """`uncommitted` is what its job's report listed just before the check, if it did."""
    if worktree.moving:  # The work had been committed. All else is saved, and then removed.
        catch_up.onto(worktree, None)
        worktree.checkout.git("clean", "-fdq")
    elif uncommitted is not None and len(uncommitted) < content.MOST_PATHS and not worktree.into:
        now = changes.between(worktree.root, worktree.head(), content.tree(worktree))
        others = {entry.path for entry in now} - {*uncommitted}
        worktree.given |= {path: worktree.fingerprint(path) for path in others}
