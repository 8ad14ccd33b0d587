"""What Gemini CLI lets an agent do."""

from bus.agents.model import Agent
from bus.hosts.command_lines import narrower
from bus.hosts.gemini import MODES, config_folder, rules
from bus.hosts.gemini import options as command_line
from bus.hosts.permissions import Permissions
from bus.launch_records import LaunchRecord


class GeminiPermissions(Permissions):
    def never_asks(self, options: list[str], folder: str) -> bool:
        return self.mode_of(options, folder) == "yolo"

    def recorded_mode(self, record: LaunchRecord) -> str:
        """The mode that it started in, unless it was then seen to have left YOLO."""
        mode = MODES.get(self.mode_of(record.command, record.cwd or "."), "default")
        has_left = mode == "bypassPermissions" and record.permission_mode != mode
        return "default" if has_left else mode

    def resumed_options(
        self, record: LaunchRecord, callers_mode: str | None, limits: list[str], extra: list[str]
    ) -> list[str]:
        mode = narrower(self.recorded_mode(record), callers_mode)
        is_free = callers_mode in (None, "bypassPermissions")
        kept = command_line.kept(record.command, extra, with_grants=is_free)
        if callers_mode and mode != "bypassPermissions":
            return [*limits, *kept, *self.options(mode, extra)]
        old = ["--approval-mode", "yolo"] if mode == "bypassPermissions" else self.limits(mode)
        return [*limits, *kept, *([] if command_line.mode(extra) else old), *extra]

    def permission_of(self, agent: Agent) -> str:
        return "default"  # Its recorded mode may be out of date, since no hook reports a change.

    def denials(self, folder: str, *, of_caller: bool) -> list[str]:
        in_files = rules.denials(config_folder(), folder)
        return in_files + (rules.policy_options(self.host) if of_caller else [])

    def limits(self, parent_mode: str) -> list[str]:
        modes = {"plan": "plan", "dontAsk": "plan", "acceptEdits": "auto_edit", "auto": "auto_edit"}
        return ["--approval-mode", modes.get(parent_mode, "default")]

    def mode_of(self, options: list[str], folder: str) -> str:
        return rules.mode_of(config_folder(), options, folder)
