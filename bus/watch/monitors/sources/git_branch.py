"""`incoming-changes`: what moved a branch. Its items are branches, and their digests commits."""

import re
import threading
from collections.abc import Iterator

from bus import text
from bus.errors import BusError
from bus.watch import redaction, subprocesses
from bus.watch.monitors import schema
from bus.watch.monitors.sources import capture
from bus.watch.monitors.sources.base import Found, Item, Known, Source

_MOST_LINES = 5000
_TIMEOUT = 30.0  # Seconds, for each run of git.
_CREATIONS = ("branch: Created", "Branch: renamed", "Branch: copied")  # In a reflog, in any locale.
_DIFF = ("diff-tree", "-r", "--no-ext-diff", "--no-textconv")


class Incoming(Source):
    def __init__(self, watch: schema.IncomingChanges, root: str, stopped: threading.Event) -> None:
        super().__init__(watch.interval)
        self._watch, self._folder, self._stopped = watch, watch.folder(root), stopped
        self._is_halfway = False

    def wait(self) -> float:
        return 0 if self._is_halfway else super().wait()

    def look(self, known: Known) -> Found:
        self._is_halfway = False
        # Branches that are not read keep their place, so that checking one out is no change.
        return {key: item for key, item in super().look(known).items() if item}

    def read(self, known: Known) -> dict[str, Item]:
        if branch := self._watch.branch:
            tip = self._tip(branch)
            return {_key(branch): self._move(known.get(_key(branch), tip), tip)}
        tips, current = self._local_branches()
        if not known:
            return {_key(branch): Item(tip) for branch, tip in tips.items()}
        moved = {branch: tip for branch, tip in tips.items() if tip != known.get(_key(branch))}
        # A branch can be checked out, moved and left between two looks.
        reached = self._reached_here() if moved.keys() - {current} else set()
        return {
            _key(branch): self._step(branch, known.get(_key(branch)), tip)
            for branch, tip in moved.items()
            if branch == current or tip in reached
        }

    def _tip(self, branch: str) -> str:
        try:
            return self._git("rev-parse", "--verify", "--end-of-options", branch + "^{commit}")[0]
        except BusError as error:
            raise BusError(f"branch {branch} has no commit here ({error})") from None

    def _local_branches(self) -> tuple[dict[str, str], str | None]:
        """Returns the commit of each branch, and the branch that is checked out."""
        layout = "--format=%(HEAD):%(refname:lstrip=2):%(objectname)"
        rows = [line.split(":") for line in self._git("for-each-ref", layout, "refs/heads")]
        if not rows:
            raise BusError("no branch has a commit here yet; make one, or set `branch`")
        current = next((branch for mark, branch, _ in rows if mark == "*"), None)
        return {branch: tip for _, branch, tip in rows}, current

    def _reflog(self, name: str) -> list[tuple[str, str]]:
        """Returns each commit that the ref has been at, and why, latest first."""
        log = "log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", "-1000"
        lines = self._git(*log, "--ignore-missing", name, "--")
        return [(commit, why) for commit, _, why in (line.partition(" ") for line in lines)]

    def _reached_here(self) -> set[str]:
        """Returns the commits to which this worktree has moved a branch."""
        return {commit for commit, why in self._reflog("HEAD") if not why.startswith("checkout:")}

    def _step(self, branch: str, before: str | None, tip: str) -> Item:
        """Returns a branch's next item. A new branch first gets its starting commit as baseline."""
        reflog = self._reflog(f"refs/heads/{branch}")
        for place, (commit, why) in enumerate(reflog, 1):
            if commit == before:
                break
            if why.startswith(_CREATIONS) or (not before and place == len(reflog)):
                self._is_halfway = True
                return Item(commit, is_news=False)
        return self._move(before or tip, tip)

    def _move(self, before: str, after: str) -> Item:
        return Item(after, is_news=before != after and bool(self._files(before, after)))

    def _files(self, before: str, after: str) -> list[str]:
        try:
            return self._git(
                *_DIFF, "--name-status", *_ids(before, after), "--", *self._watch.paths
            )
        except BusError as error:
            return [f"its history was rewritten, or cannot be compared ({error})"]

    def describe(self, key: str, before: Item | None, after: Item | None) -> list[str]:
        if not before or not after:
            return []
        lines, paths = self._files(before.digest, after.digest), ("--", *self._watch.paths)
        try:
            old, new = _ids(before.digest, after.digest)
            log = ("log", "--no-show-signature", "--format=%h %an: %s", "-20", f"{old}..{new}")
            lines += self._git(*log, *paths)
            lines += _without_secret_files(self._git(*_DIFF, "-p", "-U2", old, new, *paths))
        except BusError:
            pass  # The first line already says so.
        return [self.redact(line) for line in lines[:_MOST_LINES]]

    def _git(self, *arguments: str) -> list[str]:
        """Runs git, and returns the lines of the first 10 MiB that it prints."""
        command = ["git", "-c", "core.quotePath=false", *arguments]
        try:
            done = capture.run(command, self._folder, {}, _TIMEOUT, self._stopped)
        except TimeoutError:
            raise BusError("git did not finish in time; try `git status` there") from None
        if done.status and not done.is_cut:
            raise BusError(f"git says: {text.line(done.errors)}")
        return subprocesses.events(done.output.split("\n")[: -1 if done.is_cut else None])


def _key(branch: str) -> str:
    return f"branch {branch}"


def _without_secret_files(patch: list[str]) -> Iterator[str]:
    is_secret = False
    for line in patch:
        if line.startswith("diff --git "):
            is_secret = redaction.is_secret_file(line.rstrip('"'))
        if not is_secret:
            yield line


def _ids(*commits: str) -> tuple[str, ...]:
    """Refuses all but commit ids. They come from the state folder, and could pose as options."""
    if not all(re.fullmatch(r"[0-9a-f]{40,64}", commit) for commit in commits):
        raise BusError("the recorded commit is not valid")
    return commits
