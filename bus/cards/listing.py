"""Which cards there are, and in which column. It only reads."""

import json
from collections.abc import Callable
from functools import cache, partial

from bus import text
from bus.agents import registry
from bus.agents.model import HUMAN, SYSTEM, Agent
from bus.cards import allowed, model
from bus.cards.model import CANCELLED, COMPLETED, IN_PROGRESS, PENDING, Card, Column, State
from bus.hosts.events import Task
from bus.messages import (
    candidates,
    children,
    dependencies,
    history,
    job_rules,
    planned,
    reports,
    storage,
)
from bus.messages.model import Message
from bus.store.database import Store, queries
from bus.system import projects
from bus.wake import forecast

SQL = queries(__file__)
SQL = {name: sql.replace("{among}", SQL["among"]) for name, sql in SQL.items()}

Readable = Callable[[list[Message]], list[Message]]
"""Blanks the words that the caller may not read until the person approves them."""

_OWN_STATES: tuple[State, ...] = ("parked", "waiting", "withheld", "assigned", "checking")
_OF_CANDIDATES = {"waiting": "It waits for your approval.", "reviewing": "A reviewer reads it."}


class Filter:
    """Keeps the cards of one agent, of one project, of both, or all."""

    def __init__(self, store: Store, agent: Agent | None, project: str | None) -> None:
        everyone = registry.listed(store, everyone=True) if project else []
        self._agent = agent and agent.agent_id
        self._members = project and [a.agent_id for a in everyone if model.project_of(a) == project]
        own = agent and [agent.agent_id, *registry.queues_of(store, agent)]
        self.parameters = {
            "among": own and json.dumps(own),
            "endings": project and json.dumps(projects.endings(project)),
            "members": json.dumps(self._members or []),
        }

    def tasks(self, tasks: list[Task]) -> list[Task]:
        own = [task for task in tasks if self._agent in (None, task.agent.agent_id)]
        is_any = not self.parameters["endings"]
        return [task for task in own if is_any or task.agent.agent_id in (self._members or ())]


def columns(
    store: Store, tasks: list[Task], only: Filter, limit: int, readable: Readable
) -> dict[Column, list[Card]]:
    """Returns each column's first `limit` cards."""
    scope = only.parameters | {"limit": limit}
    ids = store.column(SQL["started"], **only.parameters)
    ids += store.column(SQL["claimed"], parked=True, **scope)
    ids += store.column(SQL["claimed"], parked=False, **scope)
    ids += store.column(SQL["waiting"], **scope)
    ids += store.column(SQL["held_back"], **scope)
    for status in model.ENDINGS:
        ended = store.rows(SQL["ended"], status=status, window=model.WINDOW, **scope)
        ids += [job for pair in ended for job in pair if job]

    found: dict[Column, list[Card]] = {column: [] for column in model.COLUMNS}
    jobs = sorted(storage.get_all(store, {*ids}), key=_rank)
    cards = [*of_tasks(store, only.tasks(tasks)), *map(JobCards(store, readable).of, jobs)]
    # Parked jobs wait for the person, so they stand before those that wait for a worker.
    for card in sorted(cards, key=lambda card: card.state != "parked"):
        found[card.column].append(card)
    for column in (COMPLETED, CANCELLED):
        found[column].sort(key=lambda card: (bool(card.failed_with), -card.ts))
    return {column: listed[:limit] for column, listed in found.items()}


def counts(store: Store, tasks: list[Task], only: Filter) -> dict[Column, int]:
    """Counts each column's cards. It reads every job that is kept."""
    found = dict.fromkeys(model.COLUMNS, 0) | dict(store.rows(SQL["counts"], **only.parameters))
    for card in of_tasks(store, only.tasks(tasks)):
        found[card.column] += 1
    return found


def failed(store: Store, only: Filter) -> list[int]:
    """Returns the latest failed jobs that can be retried, whether or not a column lists them."""
    return store.column(SQL["failed"], limit=model.WINDOW, **only.parameters)


def project_names(store: Store) -> list[str]:
    """Returns the projects that jobs were sent from. It reads every job that is kept."""
    return sorted({*map(projects.name, store.column(SQL["projects"]))})


def _rank(job: Message) -> tuple[int, int]:
    """Sorts unread jobs as they will be taken, then the rest newest first, to keep it in sight."""
    if job.is_held_back:
        return 1, job.id
    return (0, -job.priority) if job.status == "new" else (2, -job.id)


def _place_of(store: Store, job: Message, rules: job_rules.Rules) -> tuple[Column, State]:
    state = next((own for own in _OWN_STATES if own == job.state), job.status)
    if job.is_parked or job.is_held_back:
        return PENDING, state
    if job.status == "new":
        is_started = not rules.is_shared and store.value(SQL["is_started"], id=job.id)
        return (IN_PROGRESS, "started") if is_started else (PENDING, "new")
    if job.status == "claimed":
        return IN_PROGRESS, state
    return COMPLETED if job.status == "done" else CANCELLED, state


def of_job(store: Store, job: Message) -> Card:
    return JobCards(store).of(job)


class JobCards:
    """Makes the cards of jobs, and looks up each agent once for all of them."""

    def __init__(self, store: Store, readable: Readable = list) -> None:
        self._store, self._readable = store, readable
        self._agent = cache(partial(registry.find, store))
        self._is_served: dict[tuple[str, str | None], bool] = {}

    def of(self, job: Message) -> Card:
        [job] = self._readable([job])
        rules = job_rules.of(self._store, job)
        column, state = _place_of(self._store, job, rules)
        if rules.is_shared:
            worker = None if column == PENDING or job.holder in (HUMAN, SYSTEM) else job.holder
        else:
            worker = None if job.to_agent == SYSTEM else job.to_agent
        agent = self._agent(worker) if worker else None
        recipient = self._agent(job.to_agent)
        others = [other for other in model.COLUMNS if other != column]
        must_land = children.must_land(self._store, job.id)
        must_land = must_land or planned.lands(self._store, job.project, job.to_agent)
        has_no_end = job.is_unfinished or job.status == "done"
        sent_from = job.project and projects.name(job.project)
        return Card(
            key=str(job.id),
            kind=rules.kind,
            column=column,
            state=state,
            subject=job.preview(),
            description=job.body,
            sender=job.from_name,
            agent=agent.name if agent else None,
            agent_id=worker,
            queue=job.queue,
            project=(rules.is_shared and sent_from)
            or model.project_of(agent)
            or sent_from
            or model.project_of(self._agent(job.from_agent)),
            note=self._note(job, worker),
            ts=job.ended_at or job.claimed_at or job.ts,
            version=f"{job.ts} {state} {job.to_agent} {worker} {job.deliveries} {job.retried_as}",
            moves=[
                other
                for other in others
                if recipient and not allowed.reason_not_to_move(self._store, job, recipient, other)
            ],
            can_retry=not allowed.reason_not_to_retry(job, rules, recipient),
            priority=job.priority,
            tries=job.tries,
            tries_used=job.deliveries,
            after=list(job.after),
            retried_as=job.retried_as,
            report=job.report,
            spent=reports.spent(self._store, [job.id]).get(job.id, {}),
            must_land=must_land,
            failed_with=job.failed_with,
            holds_up=0 if has_no_end else len(dependencies.failed_with(self._store, job.id)),
            waits_for=self._waits_for(job),
        )

    def _waits_for(self, job: Message) -> str | None:
        store = self._store
        if job.state == "checking":
            if folder := (job.report or {}).get("checked_out"):
                return (
                    f"It cannot land while its branch is checked out in {text.line(f'{folder}')}."
                )
            candidate = candidates.of(store, job.id)
            return _OF_CANDIDATES.get(candidate.state) if candidate else None
        if not (job.queue and job.status == "new") or job.is_held_back:
            return None
        if (place := (job.to_agent, job.project)) not in self._is_served:
            is_being_worked = bool(store.value(SQL["is_being_worked"], queue=job.to_agent))
            self._is_served[place] = is_being_worked or forecast.is_served(store, job)
        return None if self._is_served[place] else "Nobody takes this queue's jobs; run bus work."

    def _note(self, job: Message, worker: str | None) -> str | None:
        note = None if job.note == model.PARKED else job.note
        if job.status == "done" and not note:
            outcome = history.outcome_of(self._store, job.id)
            return text.line(outcome.body) if outcome else None
        if job.status == "claimed" and worker:
            thread = job.thread or job.id
            said = self._store.value(SQL["progress"], thread=thread, id=job.id, worker=worker)
            return text.line(said) if said else note
        return note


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
                agent_id=task.agent.agent_id,
                version=f"{task.changed_at} {asked or column} {task.agent.agent_id}",
                moves=[other for other in model.COLUMNS if other != (asked or column)],
                can_retry=False,
                priority=0,
                tries=0,
                tries_used=0,
                after=[],
                retried_as=None,
                report=None,
                spent={},
                must_land=False,
                failed_with=None,
                holds_up=0,
                waits_for=None,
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
