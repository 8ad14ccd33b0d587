"""Starts an agent for a job that exists. `delegate` and `work` both come through here."""

import os
import time

from bus import hosts, launch_records, sessions
from bus.agents import registry
from bus.agents.model import Agent
from bus.errors import BusError, LimitError
from bus.kinds import DoneWhen
from bus.messages import candidates, children, job_rules, questions, recovery, reports, storage
from bus.messages.model import Message
from bus.store.database import Store
from bus.system import environment, projects
from bus.workers import private
from bus.workers.child.assignment import Assignment, Reviewed
from bus.workers.child.launchers.base import Launcher
from bus.workers.landing import branches
from bus.workers.options import Terms, host_options
from bus.workers.worktrees import format_2, removal, repository, setup
from bus.workers.worktrees import worktree as worktrees
from bus.workers.worktrees.worktree import Worktree

MAX_DEPTH = 4
MAX_CHILDREN = 16
_TIME_TO_TAKE_OVER = 30  # Seconds.


class UnmetError(BusError):
    """This job cannot be done under these terms, though another could."""


def depth_below(store: Store, parent: Agent) -> int:
    as_child = children.of_agent(store, parent.agent_id)
    depth = as_child.depth + 1 if as_child else 1
    if depth > MAX_DEPTH:
        raise LimitError(f"delegation is limited to {MAX_DEPTH} levels; do this job yourself")
    return depth


def make_agent(store: Store, name: str, terms: Terms) -> Agent:
    """Makes the child's mailbox. Until its supervisor takes over, this process stands for it.

    So a death at any point is noticed, and the job is not lost.
    """
    child = sessions.mailbox(store, "session", name)
    registry.stand_in(store, child, armed=1, awaits_brief=1, host=terms.host, cwd=terms.folder)
    return child


def free_name(store: Store, wanted: str) -> str:
    return registry.fresh_name(store, wanted) if registry.named(store, wanted) else wanted


def give_up(store: Store, child: Agent) -> None:
    """Ends the mailbox of a child that could not be started. Call it in a write transaction."""
    recovery.mark_dead(store, registry.get(store, child.agent_id), "could not be started")


def enlist(store: Store, job: int, child: Agent, parent: Agent, terms: Terms) -> None:
    """Records that the child is for this job, and that its supervisor deals with its reply."""
    done_when: DoneWhen = "committed" if terms.has_worktree else "replied"
    done_when = "landed" if terms.into else "checked" if terms.is_checked else done_when
    children.add(store, job, child.agent_id, parent.agent_id, depth_below(store, parent), done_when)
    children.update(store, job, is_capped=bool(terms.limits.caps))
    candidates.remove(store, job)
    reports.add(store, job, seconds=0, tokens=0)


def start(
    store: Store,
    job: Message,
    child: Agent,
    terms: Terms,
    *,
    session: Agent | None,
    launcher: Launcher,
    closes: bool,
    is_pooled: bool = False,
    retries: int | None = None,
    reviews: Reviewed | None = None,
) -> None:
    """Prepares the child's folder, and hands the job to a supervisor. Call it after `enlist`.

    If it raises, it has left no folder or branch, and the caller must deal with the job.
    `retries` is the failed job that the caller named, whose worktree this one continues in.
    """
    kept = worktree = _kept_worktree(store, job, terms, retries or job.id)
    # Once a child has worked in the repository, its hooks could be that child's.
    is_nested = session and private.folder_of(store.path, session.agent_id).exists()
    is_users_own = terms.root and terms.base == repository.commit(terms.root, "HEAD")
    with_hooks = bool(is_users_own) and not (terms.into or is_pooled or is_nested or reviews)
    try:
        if kept:
            _give(store, job, kept)
        else:
            worktree = _new_worktree(store, job, child, terms, with_hooks=with_hooks)
        folder = worktree.checkout.inside(terms.subfolder) if worktree else terms.folder
        assignment = Assignment(
            database=store.path,
            job=job.id,
            agent_id=child.agent_id,
            name=child.name,
            terms=terms,
            folder=folder,
            worktree=worktree,
            is_continuing=kept is not None,
            # The folder's settings may differ from those of the user's checkout.
            host_options=reviews.host_options if reviews else host_options(session, terms, folder),
            reviews=reviews,
            env=environment.for_program(),
            closes=closes or terms.is_headless,
            is_pooled=is_pooled,
            retries=retries,
            session_id=_conversation(store, job, child, terms, folder) if is_pooled else None,
            parent=session.agent_id if session else None,
        )
        hand_over(store, assignment, launcher)
    except BaseException as error:
        if worktree and not kept and isinstance(error, BusError | OSError):
            worktree.remove()
            _record_place(store, job, None)
        if isinstance(error, OSError):
            raise BusError(f"the child could not be started ({error})", "fix that first") from None
        raise


def _conversation(
    store: Store, job: Message, child: Agent, terms: Terms, folder: str
) -> str | None:
    """Returns the conversation in which the job's last child asked, if that can go on."""
    host, record = hosts.get(terms.host), launch_records.find(store, child)
    with store.write(durable=False):
        if not (questions.take_up(store, job.id) and record):
            return None
        was = record.host, record.as_child.get("command"), record.cwd
        takes_a_prompt = terms.is_headless or host.launching.continues_with_a_prompt
        if was != (terms.host, terms.command, folder) or not takes_a_prompt:
            return None
        if not host.launching.can_continue(record.session_id):
            return None
        registry.update(store, child, session_id=record.session_id)
        return record.session_id


def hand_over(store: Store, assignment: Assignment, launcher: Launcher) -> str | None:
    """Starts a supervisor, and waits until it stands for the child. Returns its tmux window."""
    with store.signals.listen(assignment.agent_id) as listener:
        if window := launcher.start(assignment.name, assignment.job, assignment.encode()):
            with store.write(durable=False):
                children.update(store, assignment.job, window=window)
        give_up = time.monotonic() + _TIME_TO_TAKE_OVER
        while (now := registry.get(store, assignment.agent_id)).pid == os.getpid() and now.is_live:
            if time.monotonic() > give_up:
                raise BusError("its supervisor did not start", "run `bus doctor`")
            listener.wait(0.5)
    return window


def _give(store: Store, job: Message, worktree: Worktree) -> None:
    worktree.job = job.id
    worktree.save()
    _record_place(store, job, worktree)


def _record_place(store: Store, job: Message, worktree: Worktree | None) -> None:
    place = (worktree.folder, worktree.branch) if worktree else (None, None)
    with store.write(durable=False):
        children.update(store, job.id, worktree=place[0], branch=place[1])


def _kept_worktree(store: Store, job: Message, terms: Terms, owner: int) -> Worktree | None:
    """Returns an earlier try's worktree, if its own record names the job `owner`."""
    record = children.of_job(store, job.id)
    if not (record and record.branch) and job.reply_to and job_rules.is_shared(store, job):
        failed = [m.id for m in storage.get_all(store, [job.reply_to]) if m.retried_as == job.id]
        if failed:
            record, owner = children.of_job(store, failed[0]), failed[0]
    began_in = projects.of(record.worktree) if record and record.worktree else None
    if began_in and began_in != terms.project:
        raise UnmetError(f"its work began in {began_in}; retry it for a pool there")
    if not (terms.root and terms.has_worktree and record and record.branch):
        return None
    worktrees.remove_abandoned(terms.root)
    format_2.adopt(terms.root)
    wanted = owner, record.branch
    kept = next((w for w in worktrees.all_of(terms.root) if (w.job, w.branch) == wanted), None)
    if kept:
        kept.into = terms.into
    return kept


def _new_worktree(
    store: Store, job: Message, child: Agent, terms: Terms, *, with_hooks: bool
) -> Worktree | None:
    if not (terms.has_worktree and terms.root and terms.base):
        _record_place(store, job, None)
        return None
    worktrees.remove_abandoned(terms.root)
    base = terms.base
    if terms.into:
        # If it is new, or has been merged and deleted, the supervisor makes it.
        base = repository.tip(terms.root, terms.into) or branches.first_tip(terms)
    elif _missing_work(store, job, terms, base):  # It may have been merged since the pool began.
        base = repository.commit(terms.root, terms.base_name) or base
    if missing := _missing_work(store, job, terms, base):
        advice = "" if terms.into else "; with --into, each job starts from the work before it"
        raise UnmetError(f"it comes after {missing}, then retry it{advice}")
    label = f"{job.queue or child.name}-{job.id}"
    with worktrees.added(terms.root, label, base, terms.into, with_hooks=with_hooks) as made:
        if left_out := setup.copy_ignored(made, terms.include):
            with store.write(durable=False):
                reports.update(store, job.id, not_copied=left_out[:20])
        _give(store, job, made)
    return made


def _missing_work(store: Store, job: Message, terms: Terms, base: str) -> str | None:
    """Names a job that this one comes after and whose work the base lacks, with the remedy."""
    root, place = f"{terms.root}", terms.into or terms.base_name
    for earlier in storage.get_all(store, job.prerequisites, bare=True):
        report = earlier.report or {}
        if report.get("commits") and (commit := report.get("landed") or report.get("head")):
            is_ours = terms.into or repository.commit(root, f"{commit}")  # Else another project's.
            landed_on = f"{report['into']}" if report.get("into") else None
            is_an_id = f"{commit}".isalnum()
            if is_ours and not (is_an_id and branches.has_work_of(root, base, commit, landed_on)):
                work = f"{commit}"[:10]
                return f"#{earlier.id}, whose work ({work}) is not in {place}; merge that there"
        elif report.get("uncommitted"):
            kept = next((w for w in worktrees.all_of(root) if w.job == earlier.id), None)
            if kept and not removal.is_merged_into(kept, base):
                work = f"in {kept.folder}"
                return f"#{earlier.id}, whose work ({work}) is not in {place}; commit and merge it"
    return None
