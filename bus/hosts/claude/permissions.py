"""What Claude Code lets an agent do."""

from bus.agents.model import Agent
from bus.errors import RefusedError
from bus.hosts.base import Host
from bus.hosts.claude import config_folder, rules
from bus.hosts.command_lines import narrower
from bus.hosts.permissions import Permissions
from bus.launch_records import LaunchRecord


class ClaudePermissions(Permissions):
    def never_asks(self, options: list[str], folder: str) -> bool:
        try:
            return self.mode_of(options, folder) == "bypassPermissions"
        except RefusedError:  # Its settings cannot be read, so the safe answer is given.
            return True

    def resumed_options(
        self, record: LaunchRecord, callers_mode: str | None, limits: list[str], extra: list[str]
    ) -> list[str]:
        mode = narrower(self.recorded_mode(record), callers_mode)
        chosen = self.options(mode, extra) if callers_mode else ["--permission-mode", mode, *extra]
        old = record.command, record.cwd or "."
        return [*rules.kept(*old, limits, with_grants=callers_mode is None), *chosen]

    def denials(self, folder: str, *, of_caller: bool) -> list[str]:
        return rules.denials(config_folder(), folder)

    def limits_of(self, parent: Agent, child: Host, folder: str) -> list[str]:
        if child is not self.host:
            return super().limits_of(parent, child, folder)
        return rules.inherited(config_folder(), parent.cwd or folder, folder)

    def permission_of(self, agent: Agent) -> str:
        return rules.proven(super().permission_of(agent))

    def options(self, parent_mode: str | None, extra: list[str]) -> list[str]:
        return rules.within(parent_mode, extra)

    def sandbox_options(self, folder: str) -> list[str]:
        return rules.sandbox_options(config_folder(), folder)

    def joined(self, granted: list[str], others: list[str]) -> list[str]:
        return rules.joined(granted, others) if granted else others

    def mode_of(self, options: list[str], folder: str) -> str:
        return rules.mode_of(config_folder(), options, folder)
