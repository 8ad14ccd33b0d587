"""Making a card, and turning a move into an instruction for the agent concerned."""

from bus import text, trust
from bus.agents import registry
from bus.agents.model import HUMAN, QUEUE_PREFIX, SYSTEM, Agent
from bus.cards import allowed, listing, model
from bus.cards.model import CANCELLED, COMPLETED, IN_PROGRESS, PENDING, Card, Column, Moved
from bus.drain import frame
from bus.errors import RefusedError, UsageError
from bus.hosts.events import Task
from bus.kinds import Ending
from bus.messages import (
    addressing,
    delivery,
    finish,
    holds,
    job_rules,
    plans,
    pools,
    receive,
    recovery,
    retrying,
    states,
    storage,
)
from bus.messages.model import MAX_SUBJECT, Draft, Message
from bus.store.database import Store, queries
from bus.system import projects
from bus.wake import forecast, policy

SQL = queries(__file__)

_FRONT_OF_QUEUE = 1_000_000
_QUOTED = 6000  # Characters of a description that a move repeats.

_VERBS = {PENDING: "Park", IN_PROGRESS: "Start", COMPLETED: "Done", CANCELLED: "Abandon"}
_TO_WORKER = {
    IN_PROGRESS: "Start job #{0} now.\n{1}",
    PENDING: "Stop work on job #{0} and park it; you will be told if it is to go on. Do not reply.",
    COMPLETED: "Consider job #{0} done, and do no more on it. Do not reply.",
    CANCELLED: "Abandon job #{0}. Do not reply.",
}
_TO_TASK_OWNER = {
    IN_PROGRESS: "Start task {0} of your task list now, and keep its status up to date.",
    PENDING: "Stop work on task {0} of your task list and park it: set its status to pending.",
    COMPLETED: "Consider task {0} of your task list done: set its status to completed.",
    CANCELLED: "Abandon task {0} of your task list: set its status to deleted.",
}


def add(store: Store, subject: str, description: str, assignee: str | None, key: str | None) -> int:
    """Makes a parked job, and returns its id. With no assignee, it is addressed to bus itself."""
    if not subject.strip():
        raise UsageError("the subject is empty; say in a line what the card is for")
    body = description if description.strip() else subject
    draft = Draft(subject=subject, body=body, kind="delegate", key=key, project=projects.here())
    storage.check(draft)
    given_to = store.value(SQL["by_key"], key=key)
    if given_to and (
        made := storage.already_sent(store, HUMAN, registry.get(store, given_to), draft)
    ):
        return made
    nobody = registry.get(store, SYSTEM)
    recipient = _assignee(store, assignee) if assignee else nobody
    registry.note_if_empty(store, recipient)
    job = storage.insert(store, HUMAN, nobody, draft)
    states.park(store, job, recipient.agent_id, model.PARKED)
    return job


def _assignee(store: Store, name: str) -> Agent:
    if name.startswith(QUEUE_PREFIX):
        return registry.queue(store, registry.queue_id(name.removeprefix(QUEUE_PREFIX)))
    agent = addressing.one(store, name)
    if agent.kind not in ("session", "script"):
        raise RefusedError(f"{agent.name} cannot be given a card; choose an agent on this machine")
    return agent


def move_task(
    store: Store, task: Task, column: Column, chosen: str | None, seen: str | None
) -> Moved:
    """Asks the task's agent to make the move, since only the host may change its task files."""
    [card] = listing.of_tasks(store, [task])
    allowed.require_as_seen(card, seen)
    _require_change(card, column)
    agent = registry.get(store, task.agent.agent_id)
    _require_alive(store, agent)
    if chosen and _assignee(store, chosen).agent_id != agent.agent_id:
        raise RefusedError(f"this task is in {agent.name}'s own list; make a card for {chosen}")
    words = _TO_TASK_OWNER[column].format(task.number)
    return Moved(key=task.key, detail=_instruct(store, agent, card, column, words))


def move_job(
    store: Store, job: Message, column: Column, chosen: str | None, seen: str | None
) -> Moved:
    """Moves a job's card. `chosen` names an agent to start it, in place of its recipient."""
    allowed.require_as_seen(listing.of_job(store, job), seen)
    [job] = plans.latest_tries(store, [job])
    _require_change(listing.of_job(store, job), column)
    _require_allowed(store, job, column)
    store.notify(SYSTEM)  # Refreshes the board, even if the move notifies no agent.
    if not job.is_unfinished:
        again = _retry(store, job)
        if job_rules.is_shared(store, job) and column == PENDING:  # It waits there to be taken.
            return again
        job = storage.get(store, int(again.key))
        if job.state == "withheld":
            if column == PENDING:
                return again
            trust.require_user(store, "board")
            holds.approve(store, job, always=False)  # To start it is to approve it.
            job = storage.get(store, job.id)
        _require_allowed(store, job, column)
    recipient = registry.get(store, job.to_agent)
    if recipient.is_remote:
        finish.cancel(store, registry.get(store, HUMAN), job)
        detail = "it is cancelled"
    elif column == IN_PROGRESS:
        detail = _start(store, job, recipient, _assignee(store, chosen) if chosen else recipient)
    else:
        detail = _stop(store, job, column)
    return Moved(key=str(job.id), detail=detail)


def retry(store: Store, job: Message, seen: str | None) -> Moved:
    """Offers an unsuccessful job again, as `bus retry` does."""
    allowed.require_as_seen(listing.of_job(store, job), seen)
    rules, recipient = job_rules.of(store, job), registry.find(store, job.to_agent)
    if reason := allowed.reason_not_to_retry(job, rules, recipient):
        raise RefusedError(reason)
    return _retry(store, job)


def _retry(store: Store, job: Message) -> Moved:
    again = storage.get(store, retrying.retry(store, job)[0])
    return Moved(key=str(again.id), detail=forecast.of(store, again).detail)


def _require_allowed(store: Store, job: Message, column: Column) -> None:
    if reason := allowed.reason_not_to_move(store, job, registry.get(store, job.to_agent), column):
        raise RefusedError(reason)


def _require_change(card: Card, column: Column) -> None:
    if card.column == column:
        raise RefusedError("the card is in that column already; move it to another")


def _require_alive(store: Store, agent: Agent) -> None:
    if not recovery.check_alive(store, agent):
        raise RefusedError(f"{agent.name} has exited; open the card and choose another agent")


def _start(store: Store, job: Message, recipient: Agent, worker: Agent) -> str:
    if worker.agent_id == SYSTEM:
        raise RefusedError(f"#{job.id} has no agent yet; open the card and choose one")
    if storage.origin_of(store, job):  # A started job is never held, so this is an approval.
        trust.require_user(store, "board")
    rules = job_rules.of(store, job)
    if worker.agent_id != recipient.agent_id and not rules.can_reassign:
        raise RefusedError(f"#{job.id} is {recipient.name}'s brief; make a card for {worker.name}")
    leaves_its_queue = rules.is_shared and worker.agent_id != recipient.agent_id
    if leaves_its_queue and not pools.is_open_to_workers(store, job.to_agent, job.project):
        raise pools.refusal(job.to_agent)
    if worker.kind == "queue":
        return _start_in_queue(store, job, worker)
    _require_alive(store, worker)
    if rules.is_shared:
        return _claim_for(store, job, recipient, worker)
    if _withdraw_moves(store, worker, model.label(job.id)) and worker.is_session:
        # It never heard that it should stop, so it is still at work, and the job is still its own.
        return _claim_for(store, job, worker, worker)
    _offer(store, job, worker, 0)  # The job is its own instruction.
    storage.check_room(store, worker)
    return _forecast(store, job.id)


def _start_in_queue(store: Store, job: Message, queue: Agent) -> str:
    if not job_rules.is_shared(store, job) and job.from_agent != HUMAN:
        raise RefusedError(
            f"{job.from_name} awaits the outcome of #{job.id}, which a queue need not send; "
            "choose an agent"
        )
    registry.note_if_empty(store, queue)
    if not pools.is_open_to_workers(store, queue.agent_id, job.project):
        _offer(store, job, queue, _FRONT_OF_QUEUE)
        return f"it is first in line for the pool that serves {queue.name}"
    if member := _choose_worker(store, queue, _who_knows_of(store, job)):
        return _claim_for(store, job, queue, member)
    _offer(store, job, queue, _FRONT_OF_QUEUE)
    return f"no session has joined {queue.name}, so it is first in line for `bus claim`"


def _offer(store: Store, job: Message, mailbox: Agent, priority: int) -> None:
    storage.signal_unread(store, mailbox, delivery.JOB)
    states.offer(store, job.id, mailbox.agent_id, delivery.JOB, priority)


def _choose_worker(store: Store, queue: Agent, earlier: Agent | None) -> Agent | None:
    """Chooses a session of the queue: the one that had the job `earlier`, or else the freest."""
    members = registry.members(store, queue.agent_id)
    return min(
        (member for member in members if member.is_session and recovery.check_alive(store, member)),
        key=lambda member: (
            member.activity == "idle"
            and bool(policy.reason_not_to_wake(store, member, delivery.JOB)),
            earlier is None or member.agent_id != earlier.agent_id,
            receive.holds_a_job(store, member),
            member.activity != "idle",
        ),
        default=None,
    )


def _claim_for(store: Store, job: Message, mailbox: Agent, worker: Agent) -> str:
    """Claims the job for the worker. It stays in `mailbox`, so a wait on its queue counts it."""
    if not worker.is_session:
        raise RefusedError(f"{worker.name} is a script, and claims its own jobs; choose a session")
    _offer(store, job, mailbox, job.priority)
    receive.claim(store, worker, [job.id], "lease")
    return _instruct_worker(store, worker, job, IN_PROGRESS)


def _stop(store: Store, job: Message, column: Column) -> str:
    worker = _who_knows_of(store, job)
    if column == PENDING or job.holder is None:  # A link's receipt for `done` needs a holder.
        states.park(store, job.id, job.to_agent, model.PARKED)
    if column != PENDING:
        status: Ending = "done" if column == COMPLETED else "cancelled"
        why = "moved to Completed on the board" if status == "done" else "abandoned on the board"
        finish.overrule(store, registry.get(store, HUMAN), job, status, why)
    if worker is None:
        return "no agent has to be told"
    return _instruct_worker(store, worker, job, column)


def _who_knows_of(store: Store, job: Message) -> Agent | None:
    """Returns who holds the job or was last told of it, unless that is a queue's script."""
    known = job.holder
    if job.status == "new" or job.is_parked:
        known = store.value(
            SQL["last_told"], label=model.label(job.id), thread=job.thread or job.id
        )
    agent = registry.find(store, known) if known else None
    if agent is None or not agent.is_live:
        return None
    reads_mail = agent.kind == "script" and not job_rules.is_shared(store, job)
    return agent if agent.is_session or reads_mail else None


def _withdraw_moves(store: Store, agent: Agent, label: str) -> bool:
    """Cancels the card's moves that the agent has not seen. Returns whether there were any."""
    unseen = store.column(SQL["unseen"], agent_id=agent.agent_id, label=label)
    return bool(states.end(store, unseen, "cancelled", note="replaced by a later move"))


def _instruct_worker(store: Store, worker: Agent, job: Message, column: Column) -> str:
    words = _TO_WORKER[column].format(job.id, frame.how_to_report(job.id))
    return _instruct(store, worker, listing.of_job(store, job), column, words, about=job)


def _instruct(
    store: Store, agent: Agent, card: Card, column: Column, words: str, about: Message | None = None
) -> str:
    # The move is from the person, but the description may not be, so it is set apart.
    body = f"{words}\n\nIts description, by {card.sender or 'you'}:\n"
    body += "> " + text.visible(card.description[:_QUOTED]).replace("\n", "\n> ")
    if len(card.description) > _QUOTED:
        body += f"\n(cut; `bus show {about.id}` prints it all)" if about else "\n(cut)"
    subject = text.line(f"{_VERBS[column]}: {card.subject}", MAX_SUBJECT)
    label = model.label(card.key)
    _withdraw_moves(store, agent, label)
    draft = Draft(subject=subject, body=body, latest=label, key=model.move_key(column))
    return _forecast(
        store, storage.insert(store, HUMAN, agent, draft, about=about, lane=delivery.JOB)
    )


def _forecast(store: Store, message_id: int) -> str:
    message = storage.get(store, message_id)
    return forecast.for_agent(store, registry.get(store, message.to_agent), message)[1]
