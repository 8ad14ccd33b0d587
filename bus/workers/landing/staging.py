"""bus's own worktree, in which commits are merged and checked, and the turn to use it.

It holds exactly the commit, the user's `.worktreeinclude` files, and the ignored files of earlier
runs. A check can write all of it and its git folder, so each use starts by putting both right.
"""

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import BinaryIO

from bus import text
from bus.errors import BusError
from bus.system import git, strays
from bus.workers import private
from bus.workers.commands import Result, Runner
from bus.workers.landing import branches
from bus.workers.landing.terms import LandingTerms
from bus.workers.worktrees import checkout, copies, lending, repository, submodules
from bus.workers.worktrees.checkout import Checkout

_MARK = "BUS_CHECK"
# Files of its git folder that say what it holds. bus keeps its own copy of each.
_OF_GIT = ("index", "commondir", "gitdir", "config.worktree", "info/sparse-checkout")


class ConflictError(Exception):
    """The work does not apply to the tip."""


@dataclass
class _State:
    folder: str | None = None
    git_folder: str | None = None
    made_for: str = ""
    """A digest of what decides its ignored files. With other terms, it is made anew."""
    copied: list[str] = field(default_factory=list)
    filled_at: float = 0
    """When it was last given the files for a check."""
    inputs: str | None = None
    """A digest of `setup_inputs`, as they were when `setup` last succeeded."""
    from_setup: list[str] = field(default_factory=list)
    has_passed: bool = True
    """Whether its last check did. If not, that may have left build output which fails others."""


@contextmanager
def turn(terms: LandingTerms, env: dict[str, str], look: Callable[[], None]) -> Iterator["Staging"]:
    """Waits until no other check of the project runs. `look` can end that, or a check, by raising.

    Whoever holds the first lock is next, so a busy lander cannot keep the second to itself.
    """
    own = private.made(private.of_project(terms.root or terms.folder))
    with _locked(own / "next", look):
        lock = _locked(own / "checking", look)
    with lock:
        marked = env | {_MARK: own.name}
        yield Staging(terms, terms.runner(marked, look, [lock.fileno()]))


def _locked(path: Path, look: Callable[[], None]) -> BinaryIO:
    while not (lock := private.try_lock(path)):
        time.sleep(0.05)
        look()
    return lock


def folder_of(root: str) -> str | None:
    return private.load(private.of_project(root) / "staging/state").get("folder")


def checked_out_in(terms: LandingTerms) -> str | None:
    """Returns a folder of the user's in which the branch to land on is checked out."""
    if not (terms.root and terms.into):
        return None
    folders = {*repository.checkouts_of(terms.root, terms.into)}
    return min(folders - {folder_of(terms.root)}, default=None)


def remove_if_unused(root: str) -> None:
    if lock := private.try_lock(private.made(private.of_project(root)) / "checking"):
        with lock:
            Staging(LandingTerms(folder=root, root=root), Runner({}, 0)).remove()


class Staging:
    def __init__(self, terms: LandingTerms, runner: Runner) -> None:
        self._terms, self._runner, self.locks = terms, runner, runner.locks
        self._root = terms.root or terms.folder
        self._own = private.of_project(self._root) / "staging"
        self._state = _State()
        with suppress(TypeError):
            self._state = _State(**private.load(self._own / "state"))

    def merged(self, tip: str, base: str, commit: str) -> str:
        """Returns the tree of the tip, with the change from `base` to `commit`."""
        place = self._reset(tip)
        if not place.apply(base, commit, tip):
            raise ConflictError
        return place.git("write-tree")

    def judge(self, commit: str, base: str) -> Result:
        """As `check`, but a failure that may come from the last one's leftovers is tried afresh."""
        state = self._state
        had_passed, given = state.has_passed, {*state.copied, *state.from_setup}
        if (result := self.check(commit, base)).passed or had_passed:
            return result
        ignored = self._place().ask("ls-files", "-oiz", "--exclude-standard", "--directory")
        if all(path in given and not path.endswith("/") for path in git.paths(ignored)):
            return result
        self.remove()
        return self.check(commit, base)

    def check(self, commit: str, base: str) -> Result:
        """Runs `setup` if need be, and the check. `base` is the commit before the work."""
        assert self._terms.check
        runner = replace(self._runner, env={**self._runner.env, "BUS_BASE": base})
        with self._alone():
            result = self._make_ready(commit, runner)
            if result is None:
                result = self._run_the_check(runner, base)
        self._save(has_passed=result.passed)
        _require_room(result, self._place().folder)
        branches.note_result(self._terms, commit, passed=result.passed)
        return result

    def _run_the_check(self, runner: Runner, base: str) -> Result:
        place, subfolder = self._place(), self._terms.subfolder
        folder = place.inside(subfolder)
        if (
            subfolder
            and folder == place.folder
            and place.ask("rev-parse", "--verify", f"{base}:{subfolder}")
        ):
            return Result(False, f"The check runs in {subfolder}, which is gone.")
        return lending.run(place, f"{self._terms.check}", runner, folder)

    def check_in_place(self) -> Result:
        """Runs the check among the files of a child that has no worktree."""
        with self._alone():
            result = self._runner.run(f"{self._terms.check}", self._terms.folder, [self._root])
        _require_room(result, self._root)
        return result

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """Ends any server that a check has left, so that no other check reaches it."""
        marks, running = {_MARK: self._runner.env[_MARK]}, private.made(self._own) / "running"
        if running.exists():  # The last lander was killed.
            strays.end(marks)
        running.touch()
        try:
            yield
        finally:
            strays.end(marks)
            running.unlink(missing_ok=True)

    def _make_ready(self, commit: str, runner: Runner) -> Result | None:
        """Returns why the commit cannot be checked, if that is so."""
        try:
            place = self._reset(commit)
            submodules.fill(place, self._root, cleans=True)
        except git.GitError as error:
            return Result(False, f"git could not check the work out: {error}")
        has_new_copies = self._copy(place)
        self._save(filled_at=time.time(), has_passed=False)
        self._restore_git_folder()
        inputs, state = self._inputs(place), self._state
        is_whole = all(os.path.lexists(f"{place.folder}/{path}") for path in state.from_setup)
        is_current = inputs and inputs == state.inputs and is_whole and not has_new_copies
        if not self._terms.setup or is_current:
            return None
        self._save(inputs=None)
        result = lending.run(place, self._terms.setup, runner, is_setup=True)
        if not result.passed:
            return Result(False, f"{result.output}\n(That was `setup`, which runs first.)")
        # What it changes in a tracked file is gone by the next check, so it must then run again.
        if inputs and not place.paths("ls-files", "--modified"):
            self._save(inputs=inputs, from_setup=place.paths("ls-files", "--others", "--directory"))
        return None

    def _inputs(self, place: Checkout) -> str | None:
        """Returns None if no file matches, since a misspelt pattern must not keep `setup` off."""
        patterns = [f"--exclude={pattern}" for pattern in self._terms.setup_inputs]
        found = patterns and place.paths("ls-files", "--stage", "--cached", "--ignored", *patterns)
        return private.digest(found) if found else None

    def _copy(self, place: Checkout) -> bool:
        """Returns whether any copy has changed."""
        made = copies.copy(self._root, self._terms.include, place)
        if gone := {*self._state.copied} - {*made.paths}:
            for path in gone - {*place.paths("ls-files")}:
                above = os.path.dirname(whole := os.path.join(place.folder, path))
                if os.path.realpath(above) == above and os.path.isdir(above):
                    checkout.remove(whole)
        if made.has_changed or gone:
            self._save(copied=made.paths, inputs=None)
        return bool(made.has_changed or gone)

    def _place(self) -> Checkout:
        state = self._state
        return Checkout(f"{state.folder}", f"{state.git_folder}", f"{self._own}/index", self.locks)

    def _reset(self, commit: str) -> Checkout:
        """Makes it hold that commit, and otherwise only ignored files."""
        terms = self._terms
        made_for = private.digest(terms.root, terms.include, terms.setup)
        if self._state.made_for == made_for:
            with suppress(OSError, git.GitError):  # Then it is damaged, and is made anew.
                self._restore_git_folder()
                return self._check_out(commit)
        self._make(commit)
        self._save(made_for=made_for)
        return self._check_out(commit)

    def _check_out(self, commit: str) -> Checkout:
        place = self._place()
        # Python takes a file for unchanged if its size and its time, in whole seconds, are.
        wait = int(self._state.filled_at) + 1.02 - time.time()
        if 0 < wait < 2 and place.git("ls-files", "-oi", "--exclude-standard", "--directory"):
            time.sleep(wait)
        place.git("update-ref", "--no-deref", "HEAD", commit)
        place.git("read-tree", "--reset", "-u", commit)
        place.git("clean", "-ffdq")
        return place

    def _make(self, commit: str) -> None:
        self.remove()
        folder = f"{checkout.stem(self._root)}.staging"
        while os.path.lexists(folder):
            folder += "x"
        self._save(folder=folder)
        try:
            made = checkout.add(self._root, folder, commit, self.locks)
        except BusError:
            self.remove()
            raise
        # A check must see the whole commit, even if the user's checkout is sparse.
        Path(made.git_folder, "info/sparse-checkout").unlink(missing_ok=True)
        for name in _OF_GIT:
            _copy_if_there(Path(made.git_folder, name), self._own / name)
        self._save(git_folder=made.git_folder)

    def _restore_git_folder(self) -> None:
        place = self._place()
        folders = place.folder, place.git_folder, f"{place.git_folder}/info"
        if any(map(os.path.islink, folders)) or not all(map(os.path.isdir, folders[:2])):
            raise FileNotFoundError(place.folder)
        if (link := Path(place.git_folder, "gitdir")).is_file():
            named = os.path.normpath(link.parent / link.read_text().removesuffix("\n"))
            if named != f"{place.folder}/.git":  # It is now another worktree's.
                raise FileNotFoundError(place.folder)
        for name in _OF_GIT:
            _copy_if_there(self._own / name, Path(place.git_folder, name))
        place.restore_link()

    def remove(self) -> None:
        if self._state.folder:
            checkout.discard(self._root, self._state.folder)
        for name in ("state", "index.lock", *_OF_GIT):
            (self._own / name).unlink(missing_ok=True)
        self._state = _State()

    def _save(self, **changes: object) -> None:
        vars(self._state).update(changes)
        private.save(self._own / "state", asdict(self._state))


def _require_room(result: Result, folder: str) -> None:
    """Raises if a full disk may have failed the check, so that no job is blamed for that."""
    # A program that has run out of room may have deleted what it wrote.
    has_run_out = "no space left on device" in result.output.casefold()
    for place in () if result.passed else (folder, tempfile.gettempdir()):
        with suppress(OSError):
            disk = shutil.disk_usage(place)
            if disk.free < (min(1 << 30, disk.total // 10) if has_run_out else 1 << 20):
                raise BusError(
                    f"the disk that holds {place} is full; make room, and run it again. The "
                    f"check's output ends: {text.line(result.output[-300:], 300)}"
                )


def _copy_if_there(source: Path, target: Path) -> None:
    """The copy keeps the file's time, by which git tells how far to trust an index."""
    checkout.remove(str(target))
    if source.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(source, target)
