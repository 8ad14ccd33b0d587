"""Brings a worktree onto a branch's tip, with its child's own change on top."""

from bus.workers.worktrees import changes, conflicts, content, repository, setup
from bus.workers.worktrees.worktree import Worktree

SAVED = "refs/bus/saved/"


def saved_ref(worktree: Worktree) -> str:
    return SAVED + worktree.label


def onto(worktree: Worktree, tip: str | None) -> list[str]:
    """Saves what it holds under a ref, and moves it if there is a newer tip.

    Returns the paths that conflict, which are left for the child to edit. If this process dies
    half-way, the next call does the same move again.
    """
    root = worktree.root
    paths = _move(worktree) if worktree.moving else []
    base, tree = content.base_of(worktree), content.tree(worktree)
    if tip is None or (tip == base and not worktree.landed):
        _save(worktree, tree)
        return paths
    setup.ask_for_another(worktree)
    worktree.moving = [base, repository.new_commit(root, tree, [base], "Work in progress"), tip]
    worktree.save()
    return sorted({*paths, *_move(worktree)})


def _save(worktree: Worktree, tree: str) -> None:
    """The ref's history also has the child's own commits, and all that was saved before."""
    root, ref = worktree.root, saved_ref(worktree)
    parents = [worktree.head(), *filter(None, [repository.commit(root, ref)])]
    saved = repository.new_commit(root, tree, parents, f"What {worktree.folder} held")
    repository.change(root, "update-ref", ref, saved)


def _move(worktree: Worktree) -> list[str]:
    (base, work, tip), place = worktree.moving, worktree.checkout
    # The tip may track a file that is an ignored one here, and git writes over those.
    arriving = [entry.path for entry in changes.between(worktree.root, work, tip) if entry.is_new]
    _save(worktree, content.tree(worktree, [p for p in arriving if not worktree.is_as_given(p)]))
    place.git("symbolic-ref", "HEAD", f"refs/heads/{worktree.branch}")
    place.git("read-tree", "--reset", work)
    content.unhide(place)
    place.git("reset", "--quiet", "--hard", tip)
    paths = [] if place.apply(base, work, tip) else conflicts.lay_out(place)
    tracked = {*place.paths("ls-files")}
    own = [entry.path for entry in changes.between(worktree.root, tip, place.git("write-tree"))]
    worktree.copied = [path for path in worktree.copied if path not in tracked]
    worktree.given = {path: was for path, was in worktree.given.items() if path not in tracked}
    worktree.childs_own = [*(p for p in worktree.childs_own if p not in tracked), *own]
    worktree.is_set_up = False
    worktree.base, worktree.landed, worktree.moving = tip, None, []
    worktree.save()
    return paths
