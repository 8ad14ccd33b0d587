"""Deals with expired leases, expired mail and dead agents, and prunes old messages.

No daemon watches for these. Any reader can find them, and the next writer recovers from them.
"""

from __future__ import annotations

from bus import text
from bus.agents import registry
from bus.agents.model import Agent
from bus.messages import (
    candidates,
    children,
    dialog_notices,
    finish,
    job_rules,
    receive,
    reports,
    states,
    storage,
    tries,
)
from bus.messages.model import Message
from bus.store.database import array, queries
from bus.system import processes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.store.database import Store

SQL = queries(__file__)

KEEP = 30 * 86_400_000
"""How long finished messages are kept."""

_BATCH = 2000


def overdue(store: Store) -> list[int]:
    """Returns one batch of ids, so that a hook never holds the write lock for long."""
    rows = store.rows(SQL["overdue"], tick=store.tick, now=store.now, limit=_BATCH)
    return [n for n, child in rows if not (child and _is_attended_to(store, n, child))]


def _is_attended_to(store: Store, job: int, child: str) -> bool:
    """Whether a job whose child has reported will still be accepted, or else sent back."""
    return children.is_supervised(store, child) or candidates.is_in_hand(store, job)


def exited_agents(store: Store, *, everyone: bool = False) -> list[Agent]:
    """Returns live agents whose process has gone. By default, only those that hold mail."""
    return [
        registry.get(store, agent_id)
        for agent_id, pid, process in store.rows(SQL["running"] if everyone else SQL["holders"])
        if processes.is_running(pid, process) is False
        # A child's supervisor is about to report this, and can say more.
        and not children.is_supervised(store, agent_id)
    ]


def awaited_but_exited(store: Store) -> list[Agent]:
    """Returns the sessions that have exited, and for which a request or a job waits."""
    exited = (registry.get(store, agent_id) for agent_id in store.column(SQL["exited_with_mail"]))
    return [agent for agent in exited if receive.count_awaited(store, agent)]


def recover_if_needed(store: Store, *, everyone: bool = False) -> dict[str, int]:
    """Handles exited agents and overdue messages, and counts them.

    Call it outside a transaction: it takes the write lock only if there is something to do.
    """
    totals = {"dead": 0, "lapsed": 0, "expired": 0}
    while True:
        with store.read():
            if not (overdue(store) or exited_agents(store, everyone=everyone)):
                return totals
        with store.write():
            found = recover(store, everyone=everyone)
        if not any(found.values()):
            return totals
        totals = {kind: totals[kind] + count for kind, count in found.items()}


def recover(store: Store, *, everyone: bool = False) -> dict[str, int]:
    """Recovers from one batch, and returns what it found, by kind."""
    dead = exited_agents(store, everyone=everyone)
    for agent in dead:
        mark_dead(store, agent, "crashed or was killed")
    expired = _overdue_messages(store)
    if lapsed := [message for message in expired if message.status == "claimed"]:
        for message in lapsed:
            _expire_lease(store, message)
        # What was put back may be past its time as well.
        expired = [message for message in _overdue_messages(store) if message.status == "new"]
    if expired:
        finish.expire(store, expired)
    return {"dead": len(dead), "lapsed": len(lapsed), "expired": len(expired)}


def _overdue_messages(store: Store) -> list[Message]:
    ids = overdue(store)
    return storage.get_all(store, ids) if ids else []


def _expire_lease(store: Store, message: Message) -> None:
    holder = registry.find(store, message.holder or "")
    if (
        holder
        and message.state == "checking"
        and not children.is_supervised(store, holder.agent_id)
    ):
        _settle_reported(store, message, holder)
        return
    if message.lease_until != message.deadline:
        why = f"the lease of {message.holder_name} ran out"
        tries.put_back(store, message, why)
    else:
        why = f"{message.holder_name} ran out of time"
        why += f" ({text.span(message.timeout)})" if message.timeout else ""
        tries.take_back(store, message, job_rules.of(store, message).on_timeout, why)
    if message.is_job and holder and holder.is_session:
        finish.tell_holder_to_stop(store, message, why)


def _settle_reported(store: Store, job: Message, holder: Agent) -> None:
    """Deals with a job whose child has reported, and whose supervisor has gone."""
    child, candidate = children.of_job(store, job.id), candidates.of(store, job.id)
    agent = (child and registry.find(store, child.agent_id)) or holder
    submission = child.submitted if child and not child.given_up else None
    remedy = job_rules.of(store, job).on_death
    why = f"the supervisor of {agent.name} ended before the work was accepted"
    if candidate and candidate.state == "returned":
        why = f"its work was sent back after {agent.name} had gone"
    elif candidate and candidate.state == "stalled":
        why = reports.of(store, job.id).get("stalled") or why
    if candidates.is_in_hand(store, job.id):
        states.leave_to_bus(store, job.id)
    elif not (child and submission):
        tries.end_try(store, job, remedy, (child and child.given_up) or why)
    elif child.done_when == "replied" or submission.failed:
        finish.accept(store, job, agent, submission)
    elif remedy == "put_back":
        tries.put_back_free(store, job, why)  # Its next start goes on from what was handed in.
    else:
        finish.fail(store, job, f"{why}; `bus delegate --retry {job.id}` goes on from there")


def check_alive(store: Store, agent: Agent) -> bool:
    """Returns whether the agent is live, after marking it dead if its process has gone."""
    has_gone = agent.is_live and not registry.is_running(agent)
    if has_gone and not children.is_supervised(store, agent.agent_id):
        mark_dead(store, agent, "crashed or was killed")
    return agent.is_live


def mark_dead(store: Store, agent: Agent, how: str, *, last_words: str | None = None) -> None:
    """Records an agent's exit. Its mail stays; its work goes back, or is reported as failed."""
    why, last_words = f"{agent.name} {how}", last_words or agent.last_words
    unreported = (
        f"{agent.name} never started: it {how}" if agent.awaits_brief else f"{why} before reporting"
    )
    for job in receive.claimed_by(store, agent):
        if job.state == "checking":
            _settle_reported(store, job, agent)
    registry.update(store, agent, limited_since=0, outages=0, resting_until=0)
    registry.update(
        store, agent, status="dead", activity="idle", awaits_brief=0, last_seen=store.now
    )
    store.signals.lower_flag(agent.flag)
    dialog_notices.withdraw_closed(store, agent)
    store.run(SQL["release"], agent_id=agent.agent_id)
    for job in storage.get_all(store, children.unfinished_jobs(store, agent.agent_id)):
        finish.fail(store, job, unreported, last_words=last_words)
    for message in receive.claimed_by(store, agent):
        has_seen_job = message.is_job and not message.is_unconfirmed
        if has_seen_job and job_rules.of(store, message).on_death == "fail":
            finish.fail(store, message, unreported, last_words=last_words)
        else:
            tries.put_back(store, message, why)
    forget_moves(store, agent)


def forget_moves(store: Store, mailbox: Agent) -> None:
    """Cancels a mailbox's unread board instructions, and parks again the jobs that they started.

    They were meant for the agent that the person saw, not for the mailbox's next reader.
    """
    why = "its agent left before reading it"
    for job in store.column(SQL["started_by_moves"], agent_id=mailbox.agent_id):
        states.park(store, job, mailbox.agent_id, why)
    if moves := store.column(SQL["unread_moves"], agent_id=mailbox.agent_id):
        states.end(store, moves, "cancelled", note=why)


def prune(store: Store, keep: int = KEEP, *, batches: int = 1 << 30) -> int:
    """Deletes old finished messages, in short transactions of its own so that senders get in."""
    deleted, after = 0, 0
    for _ in range(batches):
        with store.write():
            cutoff = store.now - keep
            rows = store.rows(SQL["oldest"], after=after, cutoff=cutoff, limit=_BATCH)
            if ids := [message_id for message_id, _, may_go in rows if may_go]:
                from bus.messages import search

                deleted += store.run(SQL["prune"], ids=array(ids))
                search.forget(store, ids)
            if not rows or rows[-1][1] > cutoff or len(rows) < _BATCH:
                for agent_id in store.column(SQL["prune_agents"], cutoff=cutoff):
                    store.signals.forget(agent_id)
                store.run(SQL["prune_tallies"])
                break
            after = rows[-1][0]
    return deleted
