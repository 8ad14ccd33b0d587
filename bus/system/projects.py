"""Finds the project that a folder is in: a repository, with all of its worktrees.

Every send asks this, so it reads git's own files and starts no process.
"""

import os

from bus.system import folders


def of(folder: str | None) -> str | None:
    """Returns the main checkout, or the git folder of a repository that has it elsewhere."""
    while folder:
        if own := _git_folder(folder):
            common = os.path.realpath(os.path.join(own, _line_of(f"{own}/commondir") or "."))
            return common.removesuffix("/.git").encode(errors="replace").decode() or "/"
        folder, below = os.path.dirname(folder), folder
        if folder == below:
            break
    return None


def here() -> str | None:
    return of(folders.current())


def name(project: str) -> str:
    """Returns what a person would call it."""
    above, last = os.path.split(project)
    return os.path.basename(above) if last == ".bare" else last.removesuffix(".git")


def endings(name: str) -> list[str]:
    """Returns each way in which the path of a project with that name can end."""
    return [f"/{name}", f"/{name}.git", f"/{name}/.bare"]


def _git_folder(folder: str) -> str | None:
    link = os.path.join(folder, ".git")
    if not os.access(link, os.F_OK):
        return None
    own = os.path.join(folder, (_line_of(link) or ".git").removeprefix("gitdir: "))
    return own if os.access(f"{own}/HEAD", os.F_OK) else None


def _line_of(path: str) -> str | None:
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb", buffering=0) as file:
            return os.fsdecode(file.read(4096)).rstrip("\r\n").replace("\0", "")
    except OSError:
        return None
