"""Says truthfully what happens next to a message that has only been stored."""

from __future__ import annotations

from bus import hosts, text
from bus.agents import registry
from bus.agents.model import Agent
from bus.fast.record import Record
from bus.messages import children, delivery, pools, receive, storage
from bus.messages.model import Message
from bus.system import processes, projects
from bus.wake import budget, policy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.store.database import Store

_UNSERVED = "no armed agent has joined this queue, so it waits for `bus work` or `bus claim`"


class Forecast(Record):
    next: str
    """wake, tool_call, turn_end, prompt, return, inbox, queue, link, after, approval or check;
    else the message's status."""
    detail: str

    @property
    def brings_an_answer(self) -> bool:
        """False for a child's own report, and for a queue's job that nobody is serving."""
        return self.next != "check" and not self.detail.endswith(_UNSERVED)


def of(store: Store, message: Message, agent: Agent | None = None) -> Forecast:
    """`agent` is its recipient, if the caller knows that better than the database does."""
    if message.state == "checking":
        words = "submitted; end your turn now. bus then checks the work, and says if more is needed"
        return Forecast(next="check", detail=words)
    if message.state == "withheld":
        words = f"held for your user's `bus approve`, since {message.to_name} acts without asking"
        return Forecast(next="approval", detail=f"stored; {words}. Do not send it again")
    if message.after:
        waits_for = text.line(", ".join(f"#{job}" for job in message.after))
        return Forecast(next="after", detail=f"stored; it is offered after {waits_for}")
    if message.status in ("claimed", "done") and message.holder_name and not message.is_parked:
        return Forecast(next=message.status, detail=f"stored; {message.holder_name} has got it")
    if message.status != "new":
        return Forecast(next=message.status, detail=f"it is already {message.status}")
    agent = agent or registry.get(store, message.to_agent)
    if agent.is_remote:
        from bus.agents import remote

        return Forecast(next="link", detail="stored; " + remote.forecast(store, agent))
    step, words = (
        _queued(store, agent, message)
        if agent.kind == "queue"
        else for_agent(store, agent, message)
    )
    theirs = projects.of(agent.cwd) if agent.is_session and message.project else None
    if theirs and theirs != message.project:
        words += f" (it works in another project, {text.line(theirs)})"
    return Forecast(next=step, detail="stored; " + words)


def asker_role(ids: list[int]) -> str:
    """Returns the role in which a command listens while it waits for replies to these messages."""
    return f"asker-{min(ids, default=0)}-{max(ids, default=0)}"


def _is_awaited(store: Store, agent: Agent, message: Message) -> bool:
    """Whether a command of the recipient's is blocked until this message comes."""
    for role in store.signals.running_roles(agent.agent_id):
        word, *ends = role.split("-")
        is_range = word == "asker" and len(ends) == 2 and all(map(str.isdecimal, ends))
        # A question to an agent cuts its wait short.
        is_a_question = is_range and message.kind == "request" and agent.kind != "human"
        if (
            word == receive.READER
            or is_a_question
            or (
                is_range
                and message.kind == "reply"
                and int(ends[0]) <= (message.reply_to or -1) <= int(ends[1])
            )
        ):
            return True
    return False


def is_served(store: Store, job: Message) -> bool:
    """Whether a pool or a worker is there to take this job of a queue."""
    return _queued(store, registry.get(store, job.to_agent), job)[1] != _UNSERVED


def _queued(store: Store, queue: Agent, job: Message) -> tuple[str, str]:
    if pools.would_take(store, queue.agent_id, job.project):
        return "queue", "a pool will start a child for it"
    workers = registry.members(store, queue.agent_id)
    if any(not policy.reason_not_to_wake(store, worker, delivery.JOB) for worker in workers):
        return "queue", "the next free worker will be woken for it"
    if receive.READER in store.signals.running_roles(queue.agent_id):
        return "queue", "a worker is waiting for this queue's jobs"
    return "queue", _UNSERVED


def for_agent(store: Store, agent: Agent, message: Message) -> tuple[str, str]:
    name = agent.name
    if not agent.is_live:
        from bus import launch_records

        child = children.of_agent(store, agent.agent_id)
        if child and child.pool and (job := storage.get(store, child.job)).is_unfinished:
            when = "once its other questions are answered" if job.is_parked else "under `bus work`"
            return "return", f"#{job.id} goes on with it {when}"
        can_resume = agent.is_session and launch_records.find(store, agent)
        step = f"; `bus resume {name}` starts it again" if can_resume else ""
        return "return", f"{name} has exited, and gets it when it returns{step}"
    if agent.awaits_brief:
        return "prompt", f"{name} is starting, and gets it with its first prompt"
    if _is_awaited(store, agent, message):
        return "wake", f"{name} is waiting for it"
    if agent.kind == "human":
        return "inbox", "the person gets it by running `bus inbox`"
    if policy.is_monitored_script(store, agent, message.lane):
        return "wake", f"{name} is being told by its monitor"
    if not agent.hooked:
        return "inbox", f"{name} will not be woken, and gets it by running `bus inbox`"
    reason = policy.reason_not_to_wake(store, agent, message.lane)
    if processes.is_suspended(agent.pid, agent.process):
        return "prompt", f"{name} is suspended, and gets it once `fg` has resumed it"
    if agent.activity == "busy" and storage.get(store, message.id).claimed_at == agent.activity_at:
        agent = agent.but(activity="idle")  # This very message has begun the turn, just now.
    is_mid_turn = hosts.get(agent.host).takes_mail_mid_turn
    if agent.activity == "blocked" and is_mid_turn:
        return "tool_call", f"{name} is waiting on a dialog, and gets it once that is answered"
    if agent.activity == "busy" and message.lane in delivery.MID_TURN and is_mid_turn:
        return "tool_call", f"{name} is busy, and gets it after its current tool call"
    if agent.activity != "idle" and message.lane in budget.affordable(
        agent, delivery.TURN_END, store.now
    ):
        return "turn_end", f"{name} is busy, and gets it at the end of its turn"
    if reason:
        return "prompt", f"{name} will not wake ({reason}), and gets it at its next prompt"
    return "wake", f"{name} is being woken"
