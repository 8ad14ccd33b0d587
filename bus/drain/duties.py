"""Keeps a job from vanishing with a holder that has gone quiet, or is stuck on a dialog."""

from __future__ import annotations

from bus.drain import frame
from bus.mail import claims, endings, history, lanes, post
from bus.mail.model import HUMAN, Agent

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.store.database import Store


def chase(store: Store, agent: Agent) -> None:
    """At the end of a turn: reminds once, then takes back what nobody is there to finish."""
    for job in claims.held(store, agent):
        since = {"holder": agent.agent_id, "job": job.id, "since": job.claimed_at}
        if job.via != "held" or store.value("duties.is_waiting", **since):
            continue
        why = f"{agent.name} stopped without reporting"
        if not job.reminded:
            store.run("claims.remind", id=job.id)
            post.notice(store, agent.agent_id, frame.reminder(job), about=job, lane=lanes.JOB)
        elif job.queue:
            claims.put_back(store, job, why)
        elif history.child(store, job.id):
            endings.fail(store, job, why, last_words=agent.last_words)


def report_blocked(store: Store, agent: Agent) -> None:
    """The person hears of every dialog. The parent hears of one, since each costs it a turn."""
    for job in claims.held(store, agent):
        if child := history.child(store, job.id):
            from bus.mail import places

            for _, pane in places.windows([agent]):  # tmux may have renumbered it.
                child.window = f"{pane.session}:{pane.window_index}"
            words = (
                f"{agent.name} is blocked on a permission dialog in job #{job.id}. A person must "
                f"answer it in tmux window {child.window}."
            )
            dialog = f"blocked {job.id} {agent.activity_at}"
            post.notice(store, HUMAN, words, about=job, once=dialog)
            if job.from_agent != HUMAN:
                once = f"blocked {job.id}"
                post.notice(store, job.from_agent, words, about=job, lane=lanes.ANSWER, once=once)
