"""Questions that a pool's child has asked. Each parks its job, to which its answer belongs."""

from __future__ import annotations

from bus.agents import registry
from bus.agents.model import HUMAN
from bus.messages import states, storage
from bus.store.database import array, queries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.agents.model import Agent
    from bus.messages.model import Message
    from bus.store.database import Store

SQL = queries(__file__)

ANSWERED = "it asked a question, which has been answered"


def unanswered(store: Store, job: Message, child: Agent) -> list[Message]:
    """Returns what the child has asked in this try, if only an answer can let it go on."""
    if has_work_under_way(store, job, child):
        return []
    since = {"child": child.agent_id, "job": job.id, "since": job.claimed_at}
    asked = storage.get_all(store, store.column(SQL["asked"], **since))
    return [each for each in asked if not _is_answered(store, each)]


def has_work_under_way(store: Store, job: Message, child: Agent) -> bool:
    """Whether another agent is at work on a job that the child has sent in this try."""
    since = {"child": child.agent_id, "job": job.id, "since": job.claimed_at}
    return bool(store.value(SQL["has_work_under_way"], **since))


def _is_answered(store: Store, question: Message) -> bool:
    return not question.is_open or bool(_answers(store, question))


def _answers(store: Store, question: Message) -> list[int]:
    """Returns what its recipient or the person has since sent the asker, less other replies."""
    ends = {"child": question.from_agent, "recipient": question.to_agent}
    return store.column(SQL["answers"], id=question.id, **ends)


def how_to_answer(question: Message) -> str:
    """Returns the person's command. Only its recipient can reply to a question."""
    if question.to_agent == HUMAN:
        return f"bus reply {question.id} ANSWER"
    return f"bus send --to {question.from_name} ANSWER"


def park(store: Store, job: Message, asked: list[Message]) -> None:
    """Sets the job aside until these are answered. That spends no try."""
    store.run(SQL["add"], job=job.id, ids=array(question.id for question in asked))
    first = asked[0]
    note = f"it asks {first.to_name} #{first.id}, {first.preview(100)!r}; `{how_to_answer(first)}`"
    states.put_back(store, job.id, job.lane, None, is_free=True)
    states.park(store, job.id, job.to_agent, note)
    store.notify(job.to_agent)
    if not registry.is_running(registry.get(store, first.to_agent)):
        words = f"Job #{job.id} is parked, and {first.to_name} has exited: {note}."
        storage.send_notice(store, HUMAN, words, about=job)


def parking(store: Store) -> list[tuple[int, Message]]:
    """Returns each question that parks a job, after that job."""
    rows = store.rows(SQL["parking"])
    asked = {each.id: each for each in storage.get_all(store, [number for _, number in rows])}
    return [(job, asked[number]) for job, number in rows]


def still_open(store: Store) -> list[tuple[int, Message]]:
    """As `parking`, less those that have been answered."""
    return [(job, asked) for job, asked in parking(store) if not _is_answered(store, asked)]


def answered_jobs(store: Store) -> set[int]:
    return {job for job, _ in parking(store)} - {job for job, _ in still_open(store)}


def offer_answered_jobs(store: Store) -> None:
    for job in storage.get_all(store, answered_jobs(store), bare=True):
        storage.signal_unread(store, registry.get(store, job.to_agent), job.lane)
        states.unpark(store, job.id, ANSWERED)


def take_up(store: Store, job: int) -> bool:
    """Call it as a child starts on the job. Returns whether its last try ended in a question."""
    return bool(store.run(SQL["close"], job=job))


def of_job(store: Store, job: int) -> list[tuple[Message, list[Message]]]:
    """Returns each question that has parked the job, with the answers that a child has read."""
    return [
        (asked, [m for m in storage.get_all(store, _answers(store, asked)) if m.read_at])
        for asked in storage.get_all(store, store.column(SQL["of_job"], job=job))
    ]
