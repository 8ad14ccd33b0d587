"""Fills in submodules as the user's checkout has them, and finds work that only one holds."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bus.system import git
from bus.workers.worktrees import changes, checkout, repository
from bus.workers.worktrees.checkout import Checkout


@dataclass
class _Submodule:
    path: str
    commit: str
    checkout: Checkout
    url: str
    update: str


def _commits(outer: Checkout) -> dict[str, str]:
    """Returns the commit that the index has for each repository inside it."""
    entries = (entry.partition("\t") for entry in outer.paths("ls-files", "--stage"))
    return {path: head.split()[1] for head, _, path in entries if head[:6] == changes.SUBMODULE}


def _listed(outer: Checkout) -> Iterator[_Submodule]:
    """Yields those that are both in its index and in its .gitmodules."""
    if not os.path.isfile(os.path.join(outer.folder, ".gitmodules")):
        return
    reading = ("config", "-z", "--no-includes", "--file", ".gitmodules", "--list")
    said = dict(entry.partition("\n")[::2] for entry in git.paths(outer.ask(*reading)))
    commits = _commits(outer)
    for key, path in said.items():
        name = key.removeprefix("submodule.").removesuffix(".path")
        is_inside = not os.path.isabs(name) and ".." not in Path(name).parts
        if key == f"submodule.{name}.path" and path in commits and is_inside:
            folders = os.path.join(outer.folder, path), f"{outer.git_folder}/modules/{name}"
            url, update = (said.get(f"submodule.{name}.{each}", "") for each in ("url", "update"))
            yield _Submodule(
                path, commits[path], Checkout(*folders, None, outer.locks), url, update
            )


def _is_filled(folder: str) -> bool:
    return os.path.lexists(os.path.join(folder, ".git"))


def fill(outer: Checkout, users: str, *, cleans: bool = False) -> None:
    """Checks out each submodule that the user's checkout `users` has filled in, and new ones.

    It changes no setting of the user's. If it `cleans`, it discards all but ignored files.
    """
    for each in _listed(outer):
        inner, source = each.checkout, os.path.join(users, each.path)
        if not _is_filled(source) and (each.update == "none" or os.path.isdir(source)):
            continue
        if cleans and os.path.islink(inner.folder):
            os.unlink(inner.folder)
        if os.path.realpath(inner.folder) != inner.folder:
            continue
        os.makedirs(inner.folder, exist_ok=True)
        if is_new := not os.path.isdir(inner.git_folder):
            if _is_filled(inner.folder) and not cleans:
                continue  # It is a repository of the child's making.
            _make(each, outer, source)
        inner.restore_link()
        _fetch(each, source)
        if cleans or is_new or inner.ask("rev-parse", "HEAD") != each.commit:
            force = ["--force"] if cleans or is_new else []
            inner.git("checkout", "--quiet", "--detach", *force, each.commit)
        if cleans:
            inner.git("clean", "-ffdq")
        fill(inner, source, cleans=cleans)


def _make(submodule: _Submodule, outer: Checkout, source: str) -> None:
    """Makes its git folder, as a clone of the user's copy or else of its address."""
    inner, url = submodule.checkout, submodule.url
    if url.startswith(("./", "../")):
        base = outer.ask("config", "remote.origin.url") or source.removesuffix(submodule.path)
        host, path = base.rstrip("/").rsplit(":", 1) if ":" in base else ("", base)
        url = f"{host}:" * bool(host) + os.path.normpath(f"{path}/{url}")
    has_a_copy = _is_filled(source)
    os.makedirs(os.path.dirname(inner.git_folder), exist_ok=True)
    checkout.remove(inner.folder)
    git.run(
        outer.git_folder,
        *git.without_hooks(outer.git_folder),
        *("clone", "--quiet", "--no-checkout", "--origin=origin"),
        *(f"--separate-git-dir={inner.git_folder}", "--", source if has_a_copy else url),
        inner.folder,
        # As git does for a submodule, allow an address from a file only the safe protocols.
        env={"GIT_PROTOCOL_FROM_USER": str(int(has_a_copy))},
    )
    if has_a_copy and (origin := git.ask(source, "config", "remote.origin.url")):
        inner.git("config", "remote.origin.url", origin)
    large_files = has_a_copy and os.path.join(
        source, git.run(source, "rev-parse", "--git-path", "lfs")
    )
    if large_files and os.path.isdir(large_files):  # A clone brings none of them.
        inner.git("config", "lfs.storage", large_files)


def _has(folder: str, commit: str) -> bool:
    return _is_filled(folder) and bool(repository.commit(folder, commit))


def _fetch(submodule: _Submodule, source: str) -> None:
    inner, commit = submodule.checkout, submodule.commit
    fetching = ("fetch", "--quiet", "--no-recurse-submodules", "--no-auto-gc", "--")
    if inner.ask("cat-file", "-e", commit) is None:
        if _has(source, commit):
            inner.git(*fetching, source, commit)
        else:
            inner.git(*fetching, "origin", commit, GIT_PROTOCOL_FROM_USER="0")


def strangers(outer: Checkout) -> list[str]:
    """Returns the repositories in its index that are not submodules of it."""
    known = {each.path for each in _listed(outer) if each.checkout.is_attached()}
    inner = _commits(outer).keys() - known
    return sorted(path for path in inner if _is_filled(os.path.join(outer.folder, path)))


def all_filled(outer: Checkout) -> Iterator[Checkout]:
    """Yields each submodule that is filled in, at any depth."""
    for each in _listed(outer):
        if each.checkout.is_attached() and _is_filled(each.checkout.folder):
            yield each.checkout
            yield from all_filled(each.checkout)


def with_own_work(outer: Checkout, users: str, *refs: str) -> list[str]:
    """Returns the submodules with edits, or with a commit that only they have.

    That commit is HEAD, or the tip of one of their `refs`. A repository that was committed with no
    entry in .gitmodules counts too, since git overlooks all that is written in its empty folder.
    """
    listed = {each.path: each.checkout for each in _listed(outer)}

    def has_own_work(path: str) -> bool:
        folder, inner = os.path.join(outer.folder, path), listed.get(path)
        if inner and inner.is_attached() and _is_filled(folder):
            return _has_own_work(inner, os.path.join(users, path), refs)
        return os.path.isdir(folder) and bool(os.listdir(folder))

    return list(filter(has_own_work, _commits(outer)))


def _has_own_work(inner: Checkout, source: str, refs: tuple[str, ...]) -> bool:
    tips = inner.git("for-each-ref", "--format=%(objectname)", *refs).split() if refs else []
    containing = ("for-each-ref", "--count=1", "refs/remotes", "--contains")
    status = ("status", "--porcelain", "--untracked-files=all", "--ignore-submodules=dirty")
    return bool(
        any(
            not (_has(source, commit) or inner.git(*containing, commit))
            for commit in {inner.git("rev-parse", "HEAD"), *tips}
        )
        or inner.git("--no-optional-locks", *status)
        or with_own_work(inner, source, *refs)
    )
