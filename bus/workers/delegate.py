"""`bus delegate`: makes a job, then starts its agent. The job reaches it as mail, and no shell."""

import shlex

from bus.agents import registry
from bus.agents.model import SYSTEM, Agent
from bus.errors import BusError, LimitError, RefusedError
from bus.fast.record import Record
from bus.messages import children, finish, job_rules, receive, recovery, retrying, storage
from bus.messages.model import MAX_UNREAD, Draft, Message
from bus.store.database import Store
from bus.system import tmux
from bus.workers import spending
from bus.workers.child import launchers, start
from bus.workers.landing import branches
from bus.workers.options import Options, Terms, resolve


class Delegated(Record):
    message: Message
    """The job."""
    child: children.Child
    remarks: list[str]


def delegate(
    store: Store,
    parent: Agent,
    session: Agent | None,
    name: str | None,
    work: Draft | Message,
    options: Options,
    *,
    close: bool,
) -> Delegated:
    """`work` is a new job, or a child's job that has failed and is to be run again."""
    if isinstance(work, Draft):
        storage.check(work)
    earlier = None if isinstance(work, Draft) else children.of_job(store, work.id)
    # Work that was kept apart from the caller's checkout stays so, whatever the options are now.
    options.worktree |= bool(earlier and earlier.branch)
    terms = resolve(store, session, options)
    if earlier and earlier.done_when in ("checked", "landed") and not terms.is_checked:
        terms.remarks.append("this try has no --check or --into, though the last one had")
    if why := spending.reached(store, terms.limits.caps):
        raise LimitError(f"{why}; finish your own job, and say what is left")
    if terms.into and (remark := branches.bring_up_to_date(terms)):
        terms.remarks.append(remark)
    with store.write():
        job, child = _enlist(store, parent, name, work, terms)
    launcher = launchers.launcher(is_headless=terms.is_headless)
    try:
        start.start(
            store,
            job,
            child,
            terms,
            session=session,
            launcher=launcher,
            closes=close,
            retries=None if isinstance(work, Draft) else work.id,
        )
    except BusError:
        with store.write():  # The caller gets this error, so it needs no outcome as well.
            finish.cancel(store, registry.get(store, job.from_agent), storage.get(store, job.id))
            start.give_up(store, child)
        raise
    placed = children.of_job(store, job.id)
    assert placed
    remarks = terms.remarks
    if placed.window and not tmux.here()[0]:
        remarks.append(
            f"to watch it: tmux attach -t {shlex.quote(placed.window.rpartition(':')[0])}"
        )
    return Delegated(message=storage.get(store, job.id), child=placed, remarks=remarks)


def _enlist(
    store: Store, parent: Agent, name: str | None, work: Draft | Message, terms: Terms
) -> tuple[Message, Agent]:
    recovery.recover(store, everyone=True)
    start.depth_below(store, parent)
    if children.count_live(store, parent.agent_id) >= start.MAX_CHILDREN:
        raise LimitError(
            f"{parent.name} is at the limit of {start.MAX_CHILDREN} live children; close a "
            "finished one's window, or delegate with --close"
        )
    if isinstance(work, Draft):
        child = _make_agent(store, f"{name}", terms)
        job = storage.insert(store, parent.agent_id, child, work.but(project=terms.project))
        start.enlist(store, job, child, parent, terms)
        return storage.get(store, job), child
    failed = storage.get(store, work.id)
    earlier = _require_retriable(store, parent, failed)
    if failed.project and failed.project != terms.project:
        raise RefusedError(
            f"#{failed.id} belongs to {failed.project}; retry it there, or use --cwd"
        )
    last = registry.get(store, earlier.agent_id)
    is_open = recovery.check_alive(store, last)
    child = _make_agent(
        store, name or (registry.fresh_name(store, last.name) if is_open else last.name), terms
    )
    job, *_ = retrying.give_to(store, failed, child, timeout=terms.timeout and terms.timeout / 1000)
    start.enlist(store, job, child, parent, terms)
    # A child that is still open keeps its worktree.
    kept = {} if is_open else {"branch": earlier.branch}
    children.update(store, job, submission=earlier.submission, **kept)
    return storage.get(store, job), child


def _require_retriable(store: Store, parent: Agent, job: Message) -> children.Child:
    retrying.require_unsuccessful(job)
    earlier = children.of_job(store, job.id)
    if earlier is None or job_rules.of(store, job).can_retry:
        raise RefusedError(f"#{job.id} was not a child's own job; use `bus retry {job.id}`")
    if job.retried_as:
        raise RefusedError(f"#{job.id} was retried as #{job.retried_as}; see that one")
    if parent.kind != "human" and parent.agent_id != job.from_agent:
        raise RefusedError(f"#{job.id} is {job.from_name}'s to retry; delegate a job of your own")
    return earlier


def _make_agent(store: Store, name: str, terms: Terms) -> Agent:
    child = start.make_agent(store, name, terms)
    if children.of_agent(store, child.agent_id):
        stale = storage.get_all(store, receive.unread_ids(store, child.agent_id, limit=MAX_UNREAD))
        why = "it was for an earlier child of that name"
        for message in stale:
            finish.overrule(store, registry.get(store, SYSTEM), message, "cancelled", why)
    return child
