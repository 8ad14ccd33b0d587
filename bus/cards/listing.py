"""Which cards there are, and in which column. It only reads."""

import json

from bus import text
from bus.agents import registry
from bus.agents.model import HUMAN, SYSTEM, Agent
from bus.cards import model
from bus.cards.model import CANCELLED, COMPLETED, IN_PROGRESS, PENDING, Card, Column, State
from bus.hosts.base import Task
from bus.messages import history, job_rules, storage
from bus.messages.model import Message
from bus.store.database import Store, queries

SQL = queries(__file__)


def columns(
    store: Store, tasks: list[Task], among: list[Agent] | None, limit: int
) -> dict[Column, list[Card]]:
    """Returns each column's first `limit` cards; with `among`, only those of these agents."""
    mailboxes = None
    if among is not None:
        mailboxes = [m for a in among for m in (a.agent_id, *registry.queues_of(store, a))]
        tasks = [task for task in tasks if task.agent.agent_id in mailboxes]
    scope = {"among": None if mailboxes is None else json.dumps(mailboxes), "limit": limit}
    ids = store.column(SQL["started"], among=scope["among"])
    ids += store.column(SQL["claimed"], parked=True, **scope)
    ids += store.column(SQL["claimed"], parked=False, **scope)
    ids += store.column(SQL["waiting"], **scope)
    for status in ("done", "failed", "cancelled", "expired"):
        ids += store.column(SQL["ended"], status=status, window=model.WINDOW, **scope)

    found: dict[Column, list[Card]] = {column: [] for column in model.COLUMNS}
    jobs = sorted(storage.get_all(store, ids), key=_rank)
    cards = of_tasks(store, tasks) + [of_job(store, job) for job in jobs]
    # Parked jobs wait for the person, so they stand before those that wait for a worker.
    for card in sorted(cards, key=lambda card: card.state != "parked"):
        found[card.column].append(card)
    for column in (COMPLETED, CANCELLED):
        found[column].sort(key=lambda card: -card.ts)
    return {column: listed[:limit] for column, listed in found.items()}


def _rank(job: Message) -> tuple[int, int]:
    """Sorts unread jobs by priority, then the rest newest first, so a new card is in sight."""
    return (0, -job.priority) if job.status == "new" else (1, -job.id)


def _place_of(store: Store, job: Message, rules: job_rules.Rules) -> tuple[Column, State]:
    if job.is_parked:
        return PENDING, "parked"
    if job.status == "new":
        is_started = not rules.is_shared and store.value(SQL["is_started"], id=job.id)
        return (IN_PROGRESS, "started") if is_started else (PENDING, "new")
    if job.status == "claimed":
        return IN_PROGRESS, job.status
    return COMPLETED if job.status == "done" else CANCELLED, job.status


def of_job(store: Store, job: Message) -> Card:
    rules = job_rules.of(store, job)
    column, state = _place_of(store, job, rules)
    if rules.is_shared:
        worker = None if column == PENDING or job.holder == HUMAN else job.holder
    else:
        worker = None if job.to_agent == SYSTEM else job.to_agent
    agent = registry.find(store, worker) if worker else None
    note = None if job.note == model.PARKED else job.note
    if job.status == "done" and (outcome := history.outcome_of(store, job.id)):
        note = note or text.line(outcome.body)
    return Card(
        key=str(job.id),
        kind=rules.kind,
        column=column,
        state=state,
        subject=job.preview(),
        description=job.body,
        sender=job.from_name,
        agent=agent.name if agent else None,
        queue=job.queue,
        project=model.project_of(agent) or model.project_of(registry.find(store, job.from_agent)),
        note=note,
        ts=job.ended_at or job.claimed_at or job.ts,
    )


def of_tasks(store: Store, tasks: list[Task]) -> list[Card]:
    owners = {task.agent.agent_id for task in tasks}
    moves = {owner: dict(store.rows(SQL["recent_moves"], agent_id=owner)) for owner in owners}
    cards = []
    for task in tasks:
        move = moves[task.agent.agent_id].get(model.label(task.key))
        asked = _asked_column(store, task, storage.get(store, move)) if move else None
        column = model.parse_column(task.column)
        cards.append(
            Card(
                key=task.key,
                kind="task",
                column=asked or column,
                state="asked" if asked else column,
                subject=text.line(task.subject),
                description=task.description,
                sender=None,
                agent=task.agent.name,
                queue=None,
                project=model.project_of(task.agent),
                note=None,
                ts=task.changed_at,
            )
        )
    return cards


def _asked_column(store: Store, task: Task, move: Message) -> Column | None:
    """Returns the move's column until the agent has had a turn. Then the task's file decides."""
    agent = task.agent
    is_same_turn = agent.activity != "idle" and agent.activity_at <= (move.read_at or 0)
    if move.status != "new" and task.changed_at > move.ts:
        return None
    if not (move.is_unfinished or is_same_turn):
        return None
    key = store.value(SQL["key"], id=move.id) or ""
    return next((column for column in model.COLUMNS if key.startswith(column)), None)
