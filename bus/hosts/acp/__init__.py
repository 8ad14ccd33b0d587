"""Any agent that speaks the Agent Client Protocol. `client` runs it, as a headless child only."""

from __future__ import annotations

from bus.agents.model import NEVER_ASKS
from bus.hosts.relayed import Relayed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bus.agents.model import Agent
    from bus.hosts.events import HookEvent, Process


class Acp(Relayed):
    name = "acp"
    title = "ACP agent"
    pid_variable: str = "BUS_ACP_PID"  # From `client`.
    takes_mail_mid_turn = False

    def event(self, payload: dict[str, Any], process: Process) -> HookEvent:
        event = super().event(payload, process)
        event.permission_mode = NEVER_ASKS  # The protocol leaves asking to the agent.
        return event

    def is_confined(self, agent: Agent) -> bool:
        return True  # It may ask after all, so its mail is held as if it did.

    def is_sandboxed(self, agent: Agent) -> bool:
        return True

    def takes_answers(self, *, is_headless: bool) -> bool:
        return True


HOST = Acp()
