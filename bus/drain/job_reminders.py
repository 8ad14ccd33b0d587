"""Keeps a job from vanishing with a holder that has gone quiet, or is stuck on a dialog."""

from __future__ import annotations

from bus.agents.model import HUMAN, Agent
from bus.drain import frame
from bus.messages import children, delivery, finish, receive, storage
from bus.store.database import queries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.store.database import Store

SQL = queries(__file__)


def chase(store: Store, agent: Agent) -> None:
    """At the end of a turn: reminds once, then takes back what nobody is there to finish."""
    for job in receive.held(store, agent):
        since = {"holder": agent.agent_id, "job": job.id, "since": job.claimed_at}
        if job.via != "held" or store.value(SQL["is_waiting"], **since):
            continue
        why = f"{agent.name} stopped without reporting"
        if not job.reminded:
            store.run(SQL["remind"], id=job.id)
            storage.send_notice(
                store, agent.agent_id, frame.reminder(job), about=job, lane=delivery.JOB
            )
        elif job.queue:
            receive.put_back(store, job, why)
        elif children.of_job(store, job.id):
            finish.fail(store, job, why, last_words=agent.last_words)


def report_blocked(store: Store, agent: Agent) -> None:
    """The person hears of every dialog. The parent hears of one, since each costs it a turn."""
    for job in receive.held(store, agent):
        if child := children.of_job(store, job.id):
            from bus.agents import locations

            for _, pane in locations.windows([agent]):  # tmux may have renumbered it.
                child.window = f"{pane.session}:{pane.window_index}"
            words = (
                f"{agent.name} is blocked on a permission dialog in job #{job.id}. A person must "
                f"answer it in tmux window {child.window}."
            )
            dialog = f"blocked {job.id} {agent.activity_at}"
            storage.send_notice(store, HUMAN, words, about=job, once=dialog)
            if job.from_agent != HUMAN:
                once = f"blocked {job.id}"
                storage.send_notice(
                    store, job.from_agent, words, about=job, lane=delivery.ANSWER, once=once
                )
