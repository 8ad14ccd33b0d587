"""Records a job's terms as a try starts, and turns a child's work into a candidate."""

import os
from collections.abc import Sequence
from dataclasses import astuple
from typing import Any

from bus.messages import candidates, children, diffs, reports, states
from bus.messages.model import Message
from bus.store.database import Store
from bus.workers import private
from bus.workers.landing import commits, record
from bus.workers.landing.record import JobRecord, Work
from bus.workers.landing.terms import LandingTerms
from bus.workers.worktrees import changes, content, repository, submodules
from bus.workers.worktrees.worktree import Worktree


def begin_try(
    store: Store,
    job: Message,
    terms: LandingTerms,
    line: str,
    worktree: Worktree | None,
    earlier: Message | None = None,
    before: str | None = None,
    stashes: Sequence[str] = (),
) -> JobRecord:
    """Writes the job's record. Call it in a write transaction.

    What an earlier try handed in or was told is kept, as are the person's approvals. `earlier` is
    the failed job that this one retries, and `before` and `stashes` are as in the record.
    """
    made = JobRecord(
        database=store.path,
        job=job.id,
        text=record.digest_of(job),
        title=commits.title_of(job),
        terms=LandingTerms.of(terms),
        line=line,
        worktree=worktree.folder if worktree else None,
        before=before,
        stashes=[*stashes],
    )
    old = record.of(store, job) or (earlier and record.of(store, earlier))
    if old and (old.terms.root, old.terms.has_worktree) == (terms.root, terms.has_worktree):
        made.questioned, made.approved = old.questioned, old.approved
        made.before, made.stashes = old.before or before, [*dict.fromkeys([*old.stashes, *stashes])]
        if old.job == job.id and old.terms.check == terms.check:
            made.earlier_failures = old.earlier_failures + old.failures
            made.failed_contents = [*dict.fromkeys(old.failed_contents)]
        # A job that is run again after the person cancelled it is to be done again.
        is_wanted = old.job == job.id or (earlier and earlier.status == "failed")
        if is_wanted and terms.needs_a_lander and (terms.into or old.worktree == made.worktree):
            made.work, made.faults = old.work, old.faults
            made.reviews = old.reviews
            if old.work or old.faults:  # Else a new child would be flagged without being asked.
                made.asked, made.flags = old.asked, old.flags
            if old.terms.into == terms.into:
                made.landing, made.is_unsigned = old.landing, old.is_unsigned
                made.passed_in = old.passed_in if old.terms.check == terms.check else None
    made.save()
    return made


def take(worktree: Worktree | None, reply: children.Submission, turn: int) -> Work:
    """Makes a commit of the worktree's content. Raises `GitError` if it is in no state for that."""
    work = Work(mark=os.urandom(8).hex(), reply=vars(reply), turn=turn)
    if worktree:
        root = worktree.root
        work.base, work.head = content.base_of(worktree), worktree.head()
        work.commit = repository.new_commit(root, content.tree(worktree), [work.base], "Handed in")
        own = changes.between(root, work.base, work.commit)
        work.content = private.digest([astuple(entry) for entry in own])
        work.branch_tip = repository.tip(root, worktree.branch)
        work.left_behind = content.left_behind(worktree)[: content.MOST_PATHS]
        if later := {*worktree.from_later_setup}:
            taken = {entry.path for entry in own}
            work.from_setup = sorted(later & content.changed(worktree) - taken)[
                : content.MOST_PATHS
            ]
        work.in_submodules = submodules.with_own_work(worktree.checkout, root)
    return work


def queue(store: Store, job: JobRecord, child: str, work: Work) -> None:
    """Puts the work in its line, and stops the try's clock. Call it in a write transaction."""
    if work != job.work:
        job.take_back()
        job.work = work
    job.save()
    states.submit(store, job.job, child)
    states.set_deadline(store, job.job, None)
    candidates.add(store, job.job, job.line)


def patch(root: str, old: str, new: str) -> bytes:
    """Returns as much of the diff between two commits or trees as a job keeps."""
    return changes.patch(root, old, new, diffs.MOST_BYTES)


def report(store: Store, job: int, diff: bytes, facts: dict[str, Any]) -> None:
    diffs.save(store, job, diff)
    reports.update(store, job, **facts)
