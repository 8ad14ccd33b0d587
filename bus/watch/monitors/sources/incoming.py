"""`incoming-changes`: what moved a branch. Its items are branches, and their digests commits."""

import re
import subprocess
from collections.abc import Iterator

from bus import text
from bus.errors import BusError
from bus.watch import commands, redaction
from bus.watch.monitors import schema
from bus.watch.monitors.sources.base import Found, Item, Known, Source

_MOST_LINES = 5000
_DIFF = ("diff-tree", "-r", "--no-ext-diff", "--no-textconv")


class Incoming(Source):
    def __init__(self, watch: schema.IncomingChanges, root: str) -> None:
        super().__init__(watch.interval)
        self._watch, self._folder = watch, watch.folder(root)

    def look(self, known: Known) -> Found:
        # Other branches keep their place, so that checking one out is no change.
        return {key: item for key, item in super().look(known).items() if item}

    def read(self, known: Known) -> dict[str, Item]:
        branch = self._watch.branch or "".join(self._git("branch", "--show-current"))
        if not branch:  # Detached, as in the middle of a rebase.
            return {}
        name = self._watch.branch or f"refs/heads/{branch}"
        try:
            [commit] = self._git("rev-parse", "--verify", "--end-of-options", name + "^{commit}")
        except BusError as error:
            raise BusError(f"branch {branch} has no commit here ({error})") from None
        key = f"branch {branch}"
        before = known.get(key, commit)
        return {key: Item(commit, is_news=before != commit and bool(self._files(before, commit)))}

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
        return [self.redact(line) for line in lines]

    def _git(self, *arguments: str) -> list[str]:
        """The first lines that it prints."""
        command = ["git", "-C", self._folder, "-c", "core.quotePath=false", *arguments]
        pipe, lines = subprocess.PIPE, []
        try:
            with subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe
            ) as git:
                assert git.stdout and git.stderr
                for more in commands.lines_of(git.stdout.fileno()):
                    lines += more
                    if len(lines) > _MOST_LINES:
                        git.kill()
                        return lines
                complaint = git.stderr.read().decode(errors="replace")
        except OSError as error:
            raise BusError(f"cannot run git ({error.strerror}); install it") from None
        if git.returncode:
            raise BusError(f"git says: {text.line(complaint)}")
        return lines


def _without_secret_files(patch: list[str]) -> Iterator[str]:
    is_secret = False
    for line in patch:
        if line.startswith("diff --git "):
            is_secret = redaction.is_secret_file(line.rstrip('"'))
        if not is_secret:
            yield line


def _ids(*commits: str) -> tuple[str, ...]:
    """They come from the state folder, so they must not be able to pass for options."""
    if not all(re.fullmatch(r"[0-9a-f]{40,64}", commit) for commit in commits):
        raise BusError("the recorded commit is not valid")
    return commits
