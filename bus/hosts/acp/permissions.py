"""What an ACP child may do."""

from bus.agents.model import Agent
from bus.errors import RefusedError
from bus.hosts.permissions import Permissions
from bus.launch_records import LaunchRecord


class AcpPermissions(Permissions):
    def permission_of(self, agent: Agent) -> str:
        return "default"

    def never_asks(self, options: list[str], folder: str) -> bool:
        return True

    def mode_of(self, options: list[str], folder: str) -> str:
        return "as its command allows"

    def options(self, parent_mode: str | None, extra: list[str]) -> list[str]:
        if parent_mode in ("plan", "dontAsk") or (parent_mode and extra):
            raise RefusedError(
                f"that could give the child more permission than you have (mode {parent_mode}); "
                "ask your user to run the command"
            )
        return extra

    def resumed_options(
        self, record: LaunchRecord, callers_mode: str | None, limits: list[str], extra: list[str]
    ) -> list[str]:
        return [*record.as_child["options"], *self.options(callers_mode, extra)]
