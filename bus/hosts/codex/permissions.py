"""What Codex lets an agent do."""

from bus.agents.model import Agent
from bus.errors import RefusedError
from bus.hosts import sandbox_trial
from bus.hosts.codex import config_folder, own_rollout, rules, transcript
from bus.hosts.codex import options as command_line
from bus.hosts.command_lines import narrower
from bus.hosts.permissions import Permissions
from bus.launch_records import LaunchRecord


class CodexPermissions(Permissions):
    def never_asks(self, options: list[str], folder: str) -> bool:
        return command_line.approval(config_folder(), options, folder) == "never"

    def recorded_mode(self, record: LaunchRecord) -> str:
        try:
            return transcript.permission(record.transcript or "")
        except RefusedError:
            raise RefusedError(
                "its sandbox hid files, which bus cannot pass on",
                f"run `codex resume {record.session_id}` with its old options",
            ) from None

    def resumed_options(
        self, record: LaunchRecord, callers_mode: str | None, limits: list[str], extra: list[str]
    ) -> list[str]:
        mode = narrower(self.recorded_mode(record), callers_mode)
        if mode == "bypassPermissions":
            old = ["--sandbox", transcript.NO_SANDBOX, "--ask-for-approval", "never"]
        elif callers_mode:
            return [*limits, *self.options(mode, extra)]
        else:
            old = self.limits(mode)
            if record.permission_mode == "bypassPermissions":  # It never asked, in its sandbox.
                old = command_line.overridden(old, ["--ask-for-approval", "never"])
        return [*limits, *command_line.overridden(old, extra)]

    def permission_of(self, agent: Agent) -> str:
        # Its hooks say bypassPermissions of any session that never asks, sandboxed or not.
        # By thread, since a subagent may be allowed less than its session.
        return transcript.permission(own_rollout())

    def denials(self, folder: str, *, of_caller: bool) -> list[str]:
        return rules.denials(config_folder(), folder)

    def limits(self, parent_mode: str) -> list[str]:
        return rules.limits(config_folder(), parent_mode)

    def sandbox_options(self, folder: str) -> list[str]:
        sandbox_trial.require(
            self.host.title, ["codex", "sandbox", "--", "true"], "install bubblewrap"
        )
        return ["--sandbox", "workspace-write", "--ask-for-approval", "never"]

    def joined(self, granted: list[str], others: list[str]) -> list[str]:
        if granted[:1] != ["--sandbox"]:
            return [*granted, *others]
        return command_line.overridden(granted[:4], [*granted[4:], *others])

    def mode_of(self, options: list[str], folder: str) -> str:
        return command_line.sandbox(config_folder(), options, folder)
