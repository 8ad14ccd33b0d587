"""The children of one pool: which have a job, and which are still being closed."""

import time
from dataclasses import dataclass

from bus.agents import registry
from bus.agents.model import MAX_NAME, Agent
from bus.messages import candidates, children, finish, places, recovery, states, storage
from bus.messages.model import Message
from bus.store.database import Store
from bus.system import projects
from bus.workers.child import start
from bus.workers.options import Terms

_TIME_TO_CLOSE = 30  # Seconds.


@dataclass
class Try:
    child: Agent
    tries_before: int
    began: int = 0


class PoolChildren:
    def __init__(self, store: Store, terms: Terms) -> None:
        self._store, self._terms = store, terms
        self.running: dict[int, Try] = {}
        self.closing: dict[int, Agent] = {}
        """Like `running`, by job. Their tries have ended, and their supervisors have not."""

    def adopt(self, queue: str, pool: int) -> None:
        """Counts as its own the children of a pool that was killed, whose supervisors work on."""
        store = self._store
        for agent in registry.listed(store):
            record = children.of_agent(store, agent.agent_id)
            if record and children.is_supervised(store, agent.agent_id):
                job = storage.get(store, record.job)
                # A job of no project may be with another project's pool.
                is_ours = (job.project or projects.of(agent.cwd)) == self._terms.project
                if is_ours and job.to_agent == queue and job.is_claimed_by(agent):
                    self.running[job.id] = Try(agent, job.deliveries - 1)
                    places.join(store, job.id, pool)

    def assign(self, job: Message, parent: Agent, pool: int) -> Agent:
        """Makes a child's mailbox, and keeps the job for it. Call it in a write transaction."""
        store = self._store
        child = start.make_agent(store, self._name_for(job), self._terms)
        finish.withdraw_stop(store, child, job.id)
        states.assign(store, job.id, child)
        start.enlist(store, job.id, child, parent, self._terms)
        places.join(store, job.id, pool)
        self.running[job.id] = Try(child, job.deliveries, store.now)
        return child

    def _name_for(self, job: Message) -> str:
        """A job's children share one mailbox, so that mail for an earlier one reaches the next."""
        store, name = self._store, f"{f'{job.queue}'[: MAX_NAME - 24]}-{job.id}"
        earlier = children.of_job(store, job.id)
        last = earlier and registry.find(store, earlier.agent_id)
        if last and last.name.startswith(name) and not recovery.check_alive(store, last):
            return last.name
        return start.free_name(store, name)

    def look(self) -> tuple[list[tuple[Message, Try]], dict[int, Agent]]:
        """Returns the tries that have just ended and, by job, the children in an outage."""
        with self._store.read() as store:
            jobs = storage.get_all(store, self.running)
            agents = {
                job: registry.find(store, each.child.agent_id) for job, each in self.running.items()
            }
            for_approval = {candidate.job for candidate in candidates.waiting(store)}
        ended = []
        for job in jobs:
            is_with_a_lander = job.state == "checking" and job.id not in for_approval
            if not (is_with_a_lander or job.is_claimed_by(self.running[job.id].child)):
                self.closing[job.id] = self.running[job.id].child
                ended.append((job, self.running.pop(job.id)))
        self._forget_the_closed()
        limited = {job: a for job, a in agents.items() if a and a.is_live and a.limited_since}
        return ended, limited

    def _forget_the_closed(self) -> None:
        self.closing = {
            job: child
            for job, child in self.closing.items()
            if children.is_supervised(self._store, child.agent_id)
        }

    def are_all_with_the_lander(self) -> bool:
        with self._store.read() as store:
            handed_in = [candidates.of(store, job) for job in self.running]
        return bool(handed_in) and all(
            each and each.state in candidates.WITH_THE_LANDER for each in handed_in
        )

    def stop_all(self) -> None:
        """Asks each supervisor to stop its child, with no try spent."""
        with self._store.write() as store:
            for job, each in self.running.items():
                if children.if_working_on(store, storage.get(store, job), each.child.agent_id):
                    children.update(store, job, stop="its pool was stopped")

    def wait_until_closed(self) -> None:
        """Waits until the last children have been closed, and their worktrees cleared away."""
        give_up = time.monotonic() + _TIME_TO_CLOSE
        while self.closing and time.monotonic() < give_up:
            time.sleep(0.02)
            self._forget_the_closed()
