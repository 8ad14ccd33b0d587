"""Makes a worktree ready for its child, and notes which of its files are then not the child's."""

from bus import text
from bus.system import git
from bus.workers.commands import Runner
from bus.workers.worktrees import content, copies, lending, submodules
from bus.workers.worktrees.worktree import Worktree


class SetupError(Exception):
    """Its text says what failed."""


def copy_ignored(worktree: Worktree, patterns: list[str]) -> list[str]:
    """Gives it the checkout's ignored files that match. Returns those that cannot be copied."""
    made = copies.copy(worktree.root, patterns, worktree.checkout)
    worktree.copied = made.paths
    worktree.save()
    return made.left_out


def ask_for_another(worktree: Worktree) -> None:
    """Makes `setup` due again. What the child has written so far stays the child's."""
    if worktree.is_set_up:
        worktree.childs_own = [p for p in _written(worktree) if not worktree.is_as_given(p)]
        worktree.is_set_up = False
        worktree.save()


def run_if_due(worktree: Worktree, command: str | None, runner: Runner) -> None:
    """Fills in its submodules, and runs the project's `setup` in it."""
    if worktree.is_set_up:
        return
    try:
        submodules.fill(worktree.checkout, worktree.root)
        result = lending.run(worktree.checkout, command, runner, is_setup=True) if command else None
    except git.GitError as error:
        _note_what_it_was_given(worktree)
        raise SetupError(f"its submodules could not be fetched ({error})") from None
    _note_what_it_was_given(worktree)
    if result and not result.passed:
        raise SetupError(f"setup failed: {text.line(result.output[-1000:], 1000)}")


def _note_what_it_was_given(worktree: Worktree) -> None:
    others = _written(worktree) - {*worktree.childs_own}
    if worktree.childs_own:
        worktree.from_later_setup += others - worktree.given.keys()
    worktree.given |= {path: worktree.fingerprint(path) for path in others}
    worktree.is_set_up, worktree.childs_own = True, []
    worktree.save()


def _written(worktree: Worktree) -> set[str]:
    ignored = content.ignored_files(worktree).values()
    return content.changed(worktree).union(*ignored)
