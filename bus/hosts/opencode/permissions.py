"""What OpenCode lets an agent do."""

import os

from bus.agents.model import NEVER_ASKS, Agent
from bus.errors import RefusedError
from bus.fast import json
from bus.hosts.base import Host
from bus.hosts.command_lines import narrower, values_of
from bus.hosts.opencode import ASKS, KEEPS, asked_in, is_variable, project_code, rules
from bus.hosts.permissions import Permissions
from bus.launch_records import LaunchRecord

_NO_EDITS = f'{KEEPS}=[["edit","*","deny"]]'


_UNKNOWN = "(whatever it is: bus's plugin has not reported this OpenCode's rules)"


class OpenCodePermissions(Permissions):
    def never_asks(self, options: list[str], folder: str) -> bool:
        return "bash" not in asked_in(options)

    def mode_of(self, options: list[str], folder: str) -> str:
        asks = asked_in(options)
        return f"asks before {', '.join(asks)}" if asks else "as its settings allow"

    def permission_of(self, agent: Agent) -> str:
        at_work = rules.of_caller()
        return at_work.mode if at_work else narrower(super().permission_of(agent), "default")

    def denials(self, folder: str, *, of_caller: bool) -> list[str]:
        if not of_caller:
            return []
        at_work = rules.of_caller()
        return [*map(str, at_work.restrictions())] if at_work else [_UNKNOWN]

    def limits_of(self, parent: Agent, child: Host, folder: str) -> list[str]:
        if os.environ.get("BUS_OPENCODE_IS_SUBAGENT"):
            raise RefusedError(
                "a child would not be under the rules of a subagent, or of a conversation in the "
                "background; leave the command to the conversation on screen"
            )
        if child is not self.host or not (at_work := rules.of_caller()):
            return super().limits_of(parent, child, folder)
        self.require_no_new_code(parent.cwd, folder)
        asks, kept = at_work.for_a_child()
        keeps = [f"{KEEPS}={json.dumps([*map(list, each)])}" for each in kept]
        return [*(f"{ASKS}={name}" for name in asks), *keeps]

    def require_no_new_code(self, parents_folder: str | None, folder: str) -> None:
        project_code.require_none_new(parents_folder, folder)

    def limits(self, parent_mode: str) -> list[str]:
        reads_only = [_NO_EDITS, "--agent=plan"] if parent_mode in ("plan", "dontAsk") else []
        return [_asking_as(parent_mode), *reads_only]

    def resumed_options(
        self, record: LaunchRecord, callers_mode: str | None, limits: list[str], extra: list[str]
    ) -> list[str]:
        """Keeps its last agent. What made it ask may have been a variable, which is lost."""
        own = [word for word in record.as_child.get("options", ()) if is_variable(word)]
        if not own and (mode := self.recorded_mode(record)) != NEVER_ASKS:
            own = [_asking_as(mode)]
        options = [*own, *limits, *self.options(callers_mode, extra)]
        last = [] if values_of(options, "--agent") else values_of(record.command, "--agent")[-1:]
        return [*options, *(f"--agent={name}" for name in last)]


def _asking_as(mode: str) -> str:
    may_edit = mode in ("acceptEdits", "auto")
    return f"{ASKS}=bash,webfetch,websearch" + ("" if may_edit else ",edit")
