"""What a job may run, what it has handed in and where that may land.

Sandboxed commands can write the database, so this is kept with bus's private files. A lander acts
on nothing else. Change a record only inside a write transaction, which makes writers take turns.
"""

import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from bus import settings
from bus.messages.model import Message
from bus.store.database import Store
from bus.workers import private
from bus.workers.landing.terms import LandingTerms

_KEEP = 90 * 86_400  # Seconds since its last change.


@dataclass(kw_only=True)
class Work:
    """What a child has handed in. Without a worktree, that is only its reply."""

    mark: str
    """Tells this hand-in from the next."""
    reply: dict[str, Any]
    turn: int
    """When the child's activity last changed."""
    content: str | None = None
    """A digest of the files that the child has changed, before and after."""
    base: str | None = None
    commit: str | None = None
    """The worktree's content, with `base` as its one parent."""
    head: str | None = None
    branch_tip: str | None = None
    """With `head`: where the child's own commits ended."""
    left_behind: list[str] = field(default_factory=list)
    """The child's files that the commit lacks, since git ignores them or they are copies."""
    from_setup: list[str] = field(default_factory=list)
    """What `setup` changed after the child's own edits, and the commit lacks."""
    in_submodules: list[str] = field(default_factory=list)
    """The submodules with work that the commit lacks, or that no clone could fetch."""


@dataclass(kw_only=True)
class JobRecord:
    database: str
    job: int
    text: str
    """A digest of the job, so that the record never serves another one that has its id."""
    title: str
    terms: LandingTerms
    line: str
    worktree: str | None = None
    """Its folder."""
    before: str | None = None
    """With no worktree: a tree of the checkout's files, as the job's first try found them."""
    stashes: list[str] = field(default_factory=list)
    """The user's, as each of the job's tries found them."""
    work: Work | None = None
    landing: str | None = None
    """The commit that was made of the work. It is recorded before any branch moves to it."""
    is_unsigned: bool = False
    passed_in: str | None = None
    """The commit with which the work passed its check: `landing`, or the top of its batch."""
    faults: list[str] | None = None
    """Once the work has been sent back: what the child is to be told, apart from conflicts."""
    failures: int = 0
    earlier_failures: int = 0
    """In the job's earlier tries."""
    failed_contents: list[str] = field(default_factory=list)
    after_check: str | None = None
    """With no worktree: the checkout's content as the last failed check left it."""
    conflicts: int = 0
    base: str | None = None
    """Whether the check `passes` or `fails` without the child's change, or that is `unknown`."""
    questioned: list[str] = field(default_factory=list)
    """The keys of the gates' findings that have gone back to the child."""
    pending: dict[str, str] = field(default_factory=dict)
    """The findings that wait for the person, by key."""
    approved: list[str] = field(default_factory=list)
    asked: list[str] = field(default_factory=list)
    """The gates' questions that the child has been asked."""
    flags: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For each that it has answered, and that lands with a flag: the `files`, and its `reason`."""
    old_tests: dict[str, bool] = field(default_factory=dict)
    """Whether the check passes with the tests as they were, by the work's content."""
    reviewer: int | None = None
    """The job of the reviewer that was last started."""
    reviews: list[dict[str, str]] = field(default_factory=list)
    """Each `verdict`, with its `words`, and the `base`, `commit` and `report` that it is on."""

    def save(self) -> None:
        private.save(_path(self.database, self.job), asdict(self))

    def note_failure(self, left_by_check: str | None = None) -> None:
        """What `setup` has changed is news to the child, so work that has some counts as new."""
        self.failures += 1
        if self.work and self.work.content:
            is_untouched = self.failed_contents and self.work.content == self.after_check
            content = private.digest(self.work.content, self.work.from_setup)
            self.failed_contents.append(self.failed_contents[-1] if is_untouched else content)
        self.after_check = left_by_check

    @property
    def is_hopeless(self) -> bool:
        """Whether one content has failed its check twice."""
        return len({*self.failed_contents}) < len(self.failed_contents)

    def take_back(self, faults: list[str] | None = None) -> None:
        """Forgets the work, which must then be handed in again."""
        self.work, self.pending, self.faults = None, {}, faults
        self.landing = self.passed_in = None
        self.save()


def _path(database: str, job: int) -> Path:
    return Path(settings.private_path("jobs", database), str(job))


def digest_of(job: Message) -> str:
    return private.digest(job.ts, job.subject, job.body)


def of(store: Store, job: Message) -> JobRecord | None:
    fields = private.load(_path(store.path, job.id))
    with suppress(TypeError, KeyError):
        fields["terms"] = LandingTerms(**fields["terms"])
        fields["work"] = fields["work"] and Work(**fields["work"])
        if fields["text"] == digest_of(job):
            return JobRecord(**fields)
    return None


def prune() -> None:
    for path in Path(settings.private_path("jobs")).glob("*/*"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _KEEP and not private.load(path).get("pending"):
                path.unlink()
