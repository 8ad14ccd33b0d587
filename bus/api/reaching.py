"""Reaching an agent from where you are: peek, attach, resume, approve and deny."""

from __future__ import annotations

from bus.api import caller
from bus.api.agents import AgentsApi
from bus.api.connection import Ref, id_of
from bus.errors import RefusedError
from bus.messages import addressing, children
from bus.messages.model import Draft

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Unpack

    from bus.agents.model import Agent
    from bus.api.approvals import Approval
    from bus.api.peeking import Peek
    from bus.launch_records import LaunchRecord
    from bus.workers.options import ChildOptions
    from bus.workers.resume import Resumed


class ReachingApi(AgentsApi):
    def _recorded(self, name: str) -> tuple[Agent, LaunchRecord]:
        from bus import launch_records

        with self._recovered(everyone=True) as store:
            agent = addressing.one(store, name)
            return agent, launch_records.get(store, agent, name)

    def peek_at(self, name: str, *, screen: bool = False) -> Peek:
        """Says what an agent is doing. An agent may peek only at its own children."""
        from bus import launch_records
        from bus.api import peeking

        with self._recovered(everyone=True) as store:
            agent, session = addressing.one(store, name), self._session
            is_starting = agent.is_live and agent.awaits_brief
            found = launch_records.find(store, agent) if is_starting else None
            if is_starting and not (found and found.pid == agent.pid):  # No hook has run yet.
                child = children.of_agent(store, agent.agent_id)
                record, parent = None, child and child.parent
            else:
                record = launch_records.get(store, agent, name)
                parent = record.as_child.get("parent")
            if session and parent != session.agent_id:
                raise RefusedError(
                    f"{agent.name} is not your child; ask it with `bus send --kind request`"
                )
            return peeking.look(store, agent, self._describe(agent), record, screen=screen)

    def attach(self, name: str) -> list[str]:
        """Returns the tmux command that takes this terminal to the agent's window."""
        from bus import trust
        from bus.api import peeking
        from bus.system import tmux

        trust.require_user(self.store, f"attach {name}")
        agent, record = self._recorded(name)
        server, pane = peeking.pane_of(agent.name, record)
        verb = "switch-client" if tmux.here()[0] == server else "attach-session"
        return ["tmux", "-S", server.rpartition(",")[0], verb, "-t", pane]

    def resume(
        self,
        name: str,
        job: str | None = None,
        *,
        subject: str | None = None,
        close: bool = False,
        unchecked: bool = False,
        **options: Unpack[ChildOptions],
    ) -> Resumed:
        """Starts an exited agent again, in its conversation and folder. A `job` has one outcome.

        That job has the check, branch and reviewer of the agent's last, unless it is `unchecked`.
        """
        from bus.workers import resume
        from bus.workers.options import Options

        agent, record = self._recorded(name)
        timeout = options.get("timeout")
        draft = (
            None
            if job is None
            else Draft(body=job, subject=subject, kind="delegate", timeout=timeout)
        )
        session, chosen = caller.bounding_session(self.store), Options(**options)
        return resume.resume(
            self.store,
            self.me,
            session,
            agent,
            record,
            draft,
            chosen,
            close=close,
            keeps_terms=not unchecked,
        )

    def approvals(self) -> list[Approval]:
        """Lists the dialogs, mail and work that wait for the person. Refused to an agent."""
        from bus.api import approvals

        return approvals.waiting(self.store)

    def approve(self, waiting: Ref, *, always: bool = False, shown: str | None = None) -> Approval:
        """Allows a dialog's call, held mail or a job's work. `always` remembers mail's pair."""
        from bus.api import approvals

        number = id_of(waiting)
        return approvals.answer(
            self.store, number, allows=True, why=None, always=always, shown=shown
        )

    def deny(self, waiting: Ref, why: str | None = None, *, shown: str | None = None) -> Approval:
        """Refuses a dialog's call, or held mail or work. The agent is told why."""
        from bus.api import approvals

        number = id_of(waiting)
        return approvals.answer(
            self.store, number, allows=False, why=why, always=False, shown=shown
        )
