"""Turns a child's work into one merge commit on the tip of a branch, in the child's worktree.

Following first parents, the branch then has one commit for each job, and each passed the check.
"""

from functools import cached_property

from bus import text
from bus.system import git
from bus.workers import submodules
from bus.workers.worktrees import Worktree


class ConflictError(Exception):
    """The child has to repair these paths."""

    def __init__(self, paths: list[str]) -> None:
        super().__init__(text.line(", ".join(paths), 2000))


class Landing:
    def __init__(self, worktree: Worktree, title: str) -> None:
        self._worktree, self._title = worktree, title
        self._conflicts: set[str] = set()

    @cached_property
    def _as_committer(self) -> list[str]:
        """Returns git's options for a commit that needs nobody at the keyboard."""
        has_identity = git.ask(self._worktree.root, "var", "GIT_COMMITTER_IDENT")
        identity = [] if has_identity else ["-c", "user.name=bus", "-c", "user.email=bus@localhost"]
        return [*identity, "-c", "commit.gpgSign=false", "-c", "rerere.enabled=false"]

    def _unmerged(self) -> list[str]:
        return git.paths(self._worktree.git("diff", "--name-only", "-z", "--diff-filter=U"))

    def _try(self, *arguments: str) -> str | None:
        try:
            return self._worktree.git(*arguments)
        except git.GitError:
            return None

    def commit_leftovers(self) -> None:
        """Commits all but ignored and copied files, since some sandboxes let no child commit."""
        worktree = self._worktree
        submodules.require_no_other_repository(worktree)
        self._conflicts.update(self._unmerged())
        search = ("--literal-pathspecs", "grep", "-lz", "-E", "^(<{7}|>{7}) ", "--")
        if self._conflicts and (marked := git.paths(self._try(*search, *self._conflicts))):
            raise ConflictError(marked)
        self._return_to_its_branch()
        worktree.git("add", "--all")
        submodules.require_no_other_repository(worktree)
        if worktree.copied:
            unstage = ("update-index", "--force-remove", "-z", "--stdin")
            worktree.git(*unstage, stdin="\0".join(worktree.copied) + "\0")
        if untouched := worktree.as_set_up():
            reset = ("--literal-pathspecs", "reset", "--quiet", "--pathspec-file-nul")
            worktree.git(*reset, "--pathspec-from-file=-", stdin="\0".join(untouched))
        is_merging = self._try("rev-parse", "--verify", "--quiet", "MERGE_HEAD")
        if (
            is_merging
            or self._try("diff", "--cached", "--quiet", "--ignore-submodules=none") is None
        ):
            worktree.git(*self._as_committer, "commit", "--quiet", "--message", self._title)
        self._conflicts.clear()

    def _return_to_its_branch(self) -> None:
        """Brings the branch up to where the child has gone, if that drops none of its commits."""
        worktree, own = self._worktree, f"refs/heads/{self._worktree.branch}"
        if self._try("symbolic-ref", "--quiet", "HEAD") == own:
            return
        if self._try("rev-list", "--max-count=1", f"HEAD..{own}", "--"):
            raise git.GitError(f"HEAD has left {worktree.branch}, and lacks some of its commits")
        worktree.git("update-ref", own, "HEAD")
        worktree.git("symbolic-ref", "HEAD", own)

    def merge(self, tip: str) -> None:
        """Merges the tip into the child's branch. A conflict is left in the files, to repair."""
        worktree = self._worktree
        merging = (
            "merge",
            "--quiet",
            "--ff",
            "--no-edit",
            "--no-verify-signatures",
            "--commit",
            "--no-squash",
        )
        try:
            worktree.git(*self._as_committer, *merging, tip)
        except git.GitError:
            if not (unmerged := self._unmerged()):
                raise
            self._conflicts.update(unmerged)
            raise ConflictError(unmerged) from None
        finally:
            submodules.update(worktree)  # Else the next commit would move them back.

    def candidate(self, tip: str) -> str:
        """Returns the commit that is to be checked and landed, and makes it HEAD."""
        worktree, head = self._worktree, self._worktree.head()
        worktree.checking = [head, head]
        if head != tip:
            parents = ("-p", tip, "-p", head, "-m", self._title)
            made = worktree.git(*self._as_committer, "commit-tree", *parents, f"{head}^{{tree}}")
            worktree.checking[0] = made
        worktree.save()
        worktree.git("update-ref", "HEAD", *worktree.checking)
        return worktree.checking[0]

    def end_check(self) -> None:
        self._worktree.checking = []
        self._worktree.save()

    def clear_up_after_a_stopped_check(self) -> None:
        """Takes what such a check wrote out of the worktree, so that it does not land as work.

        A person may have edited there since, so it is kept under refs/bus/set-aside/.
        """
        worktree = self._worktree
        if len(worktree.checking) == 2 and all(map(str.isalnum, worktree.checking)):
            self.undo(*worktree.checking)
            if worktree.head() == worktree.checking[1] and worktree.uncommitted():
                self.commit_leftovers()
                aside = worktree.head()
                worktree.git("update-ref", f"refs/bus/set-aside/{aside[:10]}", aside)
                worktree.git("reset", "--keep", "--quiet", worktree.checking[1])
        self.end_check()

    def undo(self, candidate: str, head: str) -> None:
        """Takes a commit that did not land off the child's branch, unless more was put on it."""
        self._try("update-ref", "HEAD", head, candidate)

    def discard_what_the_check_wrote(self) -> None:
        if left := self._worktree.uncommitted():
            self._worktree.git("reset", "--quiet")
            tracked = {*git.paths(self._worktree.git("diff", "--name-only", "-z", "--no-renames"))}
            for start in range(0, len(left), 500):
                batch = {*left[start : start + 500]}
                if changed := batch & tracked:
                    self._worktree.git("--literal-pathspecs", "checkout", "--quiet", "--", *changed)
                if added := batch - tracked:
                    self._worktree.git("--literal-pathspecs", "clean", "-fq", "--", *added)
