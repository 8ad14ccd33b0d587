"""How a supervisor finishes: it ends the try, closes the child, and removes its worktree."""

import os
import time
from contextlib import suppress

from bus.errors import BusError, StoreError
from bus.messages import children, finish, job_rules, recovery, tries
from bus.workers.child.attempt import Attempt, OverError
from bus.workers.child.process import HostProcess
from bus.workers.worktrees import removal, repository
from bus.workers.worktrees import worktree as worktrees

GRACE = 15
"""Seconds that a child which has finished has to end its turn."""


def settle_job(attempt: Attempt, over: OverError) -> None:
    """Fails the job or offers it again, if it is still this child's."""
    with attempt.store.write() as store:
        if not attempt.refresh():
            return
        job, why = attempt.job, str(over)
        remedy = "fail" if over.is_final else job_rules.of(store, job).on_death
        if over.is_free and remedy == "put_back":
            tries.put_back_free(store, job, why)
        elif job.status == "new" or remedy == "fail":
            finish.fail(store, job, why, last_words=attempt.child.last_words)
        elif job.state == "assigned" and attempt.assignment.is_continuing:
            # No child has seen it, but the trouble may be in its own worktree.
            tries.put_back(store, job, why, is_seen=True)
        else:
            tries.put_back(store, job, why)


def discard_new_worktree(attempt: Attempt, process: HostProcess, *, with_branch: bool) -> bool:
    """Removes the worktree of a child that never had a prompt. Returns whether it did.

    `with_branch` also removes the `--into` branch, if nothing has landed there.
    """
    assignment = attempt.assignment
    if not (worktree := assignment.worktree) or assignment.is_continuing:
        return False
    if process.was_started:  # Its hooks may not run, while it works all the same.
        process.end()
        if not removal.is_merged_into(worktree, worktree.base):
            return False
    worktree.remove()
    if with_branch:
        repository.remove_if_at(worktree.root, f"{worktree.into}", worktree.base)
    assignment.worktree = None
    with attempt.store.write() as store:
        children.update(store, assignment.job, worktree=None, branch=None)
    return True


def close_or_leave(attempt: Attempt, process: HostProcess, *, closes: bool, at_once: bool) -> None:
    """Closes the child, or leaves its session to the person and waits for them to close it."""
    closes = at_once or (closes and not _is_taken_over(attempt, process))
    if not (closes or process.is_hung_up):
        process.wait_for_the_person()
    is_left_to_the_person = not (closes or process.is_hung_up) or process.has_moved()
    process.end() if is_left_to_the_person else process.close()
    with suppress(BusError), attempt.store.write() as store:
        attempt.refresh()
        child, latest = attempt.child, children.of_agent(store, attempt.child.agent_id)
        is_reused = latest is not None and latest.job != attempt.assignment.job
        is_ours = child.pid == os.getpid() or not (is_reused or process.has_moved())
        if child.is_live and is_ours:
            recovery.mark_dead(store, child, "was closed")


def _is_taken_over(attempt: Attempt, process: HostProcess) -> bool:
    """Waits briefly for the child's turn to end. Returns whether a person steps in first."""
    give_up = time.monotonic() + GRACE
    while not (process.has_exited() or process.is_hung_up):
        with suppress(StoreError), attempt.store.read():
            attempt.refresh()
        if process.is_attended() or _is_interrupted(attempt):
            return True
        if attempt.child.activity == "idle" or time.monotonic() > give_up:
            break
        attempt.sleep()
    return False


def _is_interrupted(attempt: Attempt) -> bool:
    child, host = attempt.child, attempt.host
    if attempt.terms.is_headless or child.activity == "idle":
        return False
    return bool(host.is_idle(child)) and not host.transcript.silent_failure(child)


def tidy_worktree(attempt: Attempt, process: HostProcess) -> None:
    """Removes the worktree once its child has exited and all of its work has landed."""
    old = attempt.assignment.worktree
    worktree = old and attempt.locks and worktrees.find(old.root, old.folder)
    if worktree and attempt.assignment.reviews:  # Its edits count for nothing.
        os.chdir("/")
        worktree.remove()
    elif worktree and worktree.landed and not process.has_moved():
        os.chdir("/")
        if paths := removal.remove_if_landed(worktree):
            with suppress(StoreError):
                attempt.report(kept={"folder": worktree.folder, "paths": paths[:100]})
