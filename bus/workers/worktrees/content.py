"""Reads what a worktree holds, and changes none of its files, its index or its branch.

Its *content* is what would land: all that `git add --all` would take, less copied files and what
`setup` wrote and the child left alone.
"""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from bus import text
from bus.system import git
from bus.workers.worktrees import changes, disposable, repository, submodules
from bus.workers.worktrees.checkout import Checkout
from bus.workers.worktrees.worktree import Worktree

MOST_PATHS = 100


class DisorderError(git.GitError):
    """The child's own change cannot be read from its worktree. The text says why."""


@contextmanager
def _with_a_spare_index(worktree: Worktree) -> Iterator[Checkout]:
    with tempfile.TemporaryDirectory() as scratch:
        spare = replace(worktree.checkout, index=f"{scratch}/index")
        try:
            shutil.copy2(f"{worktree.git_folder}/index", f"{spare.index}")
        except FileNotFoundError:
            spare.git("read-tree", "HEAD")
        unhide(spare)
        yield spare


def unhide(place: Checkout) -> None:
    """Clears the index's flags by which git overlooks edits to files that are there."""
    flagged = [(entry[0], entry[2:]) for entry in place.paths("ls-files", "-v") if entry[0] != "H"]
    place.update_index([path for tag, path in flagged if tag.islower()], "--no-assume-unchanged")
    skipped = [path for tag, path in flagged if tag in "Ss"]
    present = [path for path in skipped if os.path.lexists(os.path.join(place.folder, path))]
    place.update_index(present, "--no-skip-worktree")


def _edited(place: Checkout) -> list[changes.Entry]:
    """Returns the index's files that seem to have been changed or deleted since."""
    entries = changes.parse(place.git("diff-files", *changes.RAW, "--ignore-submodules=dirty"))
    return [entry for entry in entries if not _is_as_stored(place, entry)]


def _is_as_stored(place: Checkout, entry: changes.Entry) -> bool:
    """Whether its bytes are the index's. git would still change its line ends, if it takes it."""
    if not (entry.is_file and entry.mode == entry.old_mode):
        return False
    with suppress(OSError), open(os.path.join(place.folder, entry.path), "rb") as file:
        head = f"blob {os.fstat(file.fileno()).st_size}\0".encode()
        kind = "sha1" if len(entry.old_id) == 40 else "sha256"
        return (
            hashlib.file_digest(file, lambda: hashlib.new(kind, head)).hexdigest() == entry.old_id
        )
    return False


def _untracked(place: Checkout) -> list[str]:
    return place.paths("ls-files", "--others", "--exclude-standard")


def tree(worktree: Worktree, also: Sequence[str] = ()) -> str:
    """Stores its content in the repository, with any of `also` that it has. Returns the tree."""
    left_out = {*worktree.copied}
    with _with_a_spare_index(worktree) as spare:

        def is_work(path: str) -> bool:
            return path not in left_out and not worktree.is_as_given(path)

        edited = {entry.path: entry.mode for entry in _edited(spare) if is_work(entry.path)}
        gone = [path for path, mode in edited.items() if mode == changes.ABSENT]
        unmerged = {row.partition("\t")[2] for row in spare.paths("ls-files", "--unmerged")}
        spare.update_index(gone, "--force-remove")
        new = list(filter(is_work, _untracked(spare)))
        if inner := [path[:-1] for path in new if path.endswith("/")]:
            raise _own_repository(inner)
        spare.update_index(
            [*{*edited, *unmerged} - {*gone}, *new], "--add", "--remove", "--replace"
        )
        # The child may have added or committed what is not its work.
        staged = changes.parse(spare.git("diff-index", "--cached", *changes.RAW, worktree.base))
        others = (e for e in staged if not (is_work(e.path) or e.path in worktree.from_later_setup))
        undone = [f"{entry.old_mode} {entry.old_id}\t{entry.path}\0" for entry in others]
        if undone:
            spare.git("update-index", "-z", "--index-info", stdin="".join(undone))
        moved = {entry.path for entry in staged if entry.mode == changes.SUBMODULE}
        if moved and (inner := [path for path in submodules.strangers(spare) if path in moved]):
            raise _own_repository(inner)
        files = [path for path in also if os.path.isfile(os.path.join(worktree.folder, path))]
        spare.update_index(files, "--add", "--replace")
        return spare.git("write-tree")


def _own_repository(paths: list[str]) -> DisorderError:
    return DisorderError(
        f"{text.line(', '.join(paths))} is a repository of its own, whose files would not land; "
        "move it out, or remove its .git and `git rm --cached` it"
    )


def base_of(worktree: Worktree) -> str:
    """Returns the commit from which its content differs by only the child's own change."""
    root, base, head = worktree.root, worktree.base, worktree.head()
    own = repository.tip(root, worktree.branch)
    is_on = worktree.checkout.ask("symbolic-ref", "--quiet", "HEAD")
    has_left_some = own not in (None, head) and not repository.contains(root, head, f"{own}")
    if has_left_some or (worktree.into and is_on == f"refs/heads/{worktree.into}"):
        raise DisorderError(f"HEAD has left your branch; go back to {worktree.branch}")
    if head == base:
        return worktree.landed or base
    if not repository.contains(root, head, base):
        raise DisorderError(
            f"HEAD lacks {base[:12]}, on which your work is built, so other work would be undone; "
            f"run `git merge {base[:12]}` or, to keep the files as they are, "
            f"`git reset --soft {base[:12]}`"
        )
    if worktree.landed or not (worktree.into and (tip := repository.tip(root, worktree.into))):
        return worktree.landed or base
    # What the child has merged from the branch is not its own, even if it has been taken off since.
    newer = git.run(root, "rev-list", "--topo-order", "--ancestry-path", f"{base}..{head}").split()
    others = "".join(f"^{each}\n" for each in {tip, *repository.former_tips(root, worktree.into)})
    its_own = {*git.run(root, "rev-list", "--stdin", head, f"^{base}", stdin=others).split()}
    return next((commit for commit in newer if commit not in its_own), base)


def changed(worktree: Worktree) -> set[str]:
    """Returns each path that is not as in its base, whoever wrote it, apart from ignored ones."""
    with _with_a_spare_index(worktree) as spare:
        spare.git("update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh")
        staged = spare.paths("diff-index", "--cached", "--name-only", worktree.base)
        return {*staged, *(entry.path for entry in _edited(spare)), *_untracked(spare)}


def ignored_files(worktree: Worktree) -> dict[str, list[str]]:
    """Returns the files in each ignored file or folder, apart from caches and build output."""
    listing = ("--porcelain", "--no-renames", "--ignored=matching", "--untracked-files=normal")
    status = ("--no-optional-locks", "status", "-z", *listing, "--ignore-submodules=all")
    entries = [
        f"{place.folder}/{row[3:]}".removeprefix(f"{worktree.folder}/")
        for place in (worktree.checkout, *submodules.all_filled(worktree.checkout))
        for row in git.paths(place.git(*status))
        if row[:2] == "!!"
    ]
    return {
        entry: list(_files_in(worktree.folder, entry.rstrip("/")))
        for entry in entries
        if not _is_in_a_cache(worktree.folder, entry.rstrip("/"))
    }


def _is_in_a_cache(folder: str, path: str) -> bool:
    above = os.path.dirname(path)
    return bool(above) and (
        disposable.is_disposable(os.path.join(folder, above)) or _is_in_a_cache(folder, above)
    )


def _files_in(folder: str, path: str) -> Iterator[str]:
    whole = os.path.join(folder, path)
    if disposable.is_disposable(whole):
        return
    if os.path.isdir(whole) and not os.path.islink(whole) and os.access(whole, os.R_OK):
        for name in os.listdir(whole):
            yield from _files_in(folder, f"{path}/{name}")
    else:
        yield path


def left_behind(worktree: Worktree) -> list[str]:
    """Returns the child's files that are not content: ignored ones, and copies that it changed."""
    found, seen = [], set()
    for entry, files in ignored_files(worktree).items():
        own = [path for path in files if not worktree.is_as_given(path)]
        found += [entry] if own and own == files else own
        seen.update(files)
    others = (path for path in worktree.copied if path in worktree.given and path not in seen)
    changed = (path for path in others if not worktree.is_as_given(path))
    return sorted([*found, *(path for path in changed if worktree.fingerprint(path) != "gone")])


def measure(worktree: Worktree, base: str, content: str) -> dict[str, Any]:
    """Returns the report's fields for work that has not been accepted. `content` is its tree."""
    root, head = worktree.root, worktree.head()
    uncommitted = {entry.path for entry in changes.between(root, head, content)}
    uncommitted -= {path for path in uncommitted if worktree.is_as_given(path)}
    uncommitted |= {*submodules.with_own_work(worktree.checkout, root)}
    commits = git.run(root, "rev-list", "--count", "--no-merges", f"{base}..{head}", "--")
    return {
        "branch": worktree.branch,
        "head": head,
        "commits": int(commits),
        **changes.size(root, base, content),
        "uncommitted": sorted(uncommitted)[:MOST_PATHS],
        "ignored": left_behind(worktree)[:MOST_PATHS],
    }
