"""What a host lets an agent do, and the options that keep a child within its parent's rights."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bus import text
from bus.agents.model import Agent
from bus.errors import RefusedError
from bus.hosts.command_lines import narrower
from bus.launch_records import LaunchRecord

if TYPE_CHECKING:
    from bus.hosts.base import Host


class Permissions:
    def __init__(self, host: Host) -> None:
        self.host = host

    def never_asks(self, options: list[str], folder: str) -> bool:
        """Whether a child with these options acts without asking."""
        return False

    def recorded_mode(self, record: LaunchRecord) -> str:
        """As `permission_of`, for a session that has exited."""
        return record.permission_mode or "default"

    def resumed_options(
        self, record: LaunchRecord, callers_mode: str | None, limits: list[str], extra: list[str]
    ) -> list[str]:
        """Returns the options that resume a session. `limits` are from the caller's `limits_of`."""
        return [*limits, *self.options(narrower(self.recorded_mode(record), callers_mode), extra)]

    def denials(self, folder: str, *, of_caller: bool) -> list[str]:
        """The user's rules that forbid, or ask about, what a session in that folder would do.

        `of_caller` adds those that the session around this command was started with.
        """
        return []

    def limits_of(self, parent: Agent, child: Host, folder: str) -> list[str]:
        """Options that put a child in that folder under the parent's rules; else a refusal."""
        from bus import settings

        child.permissions.require_no_new_code(parent.cwd, folder)
        kept = self.denials(folder, of_caller=False) if child is self.host else []
        lost = [r for r in self.denials(parent.cwd or folder, of_caller=True) if r not in kept]
        if lost and not settings.load().delegate_past_rules:
            raise RefusedError(
                f"a {child.title} child in {folder} would not be under your rule "
                f"{text.line(lost[0], 120)}, which is more permission than you have; delegate to "
                f"{self.host.title} in your own folder, or ask your user to run the command"
            )
        return []

    def require_no_new_code(self, parents_folder: str | None, folder: str) -> None:
        """Refuses an agent's child in a folder whose own code this host would run unasked."""

    def permission_of(self, agent: Agent) -> str:
        """How much the agent may do unasked, as one of Claude Code's permission modes."""
        return agent.permission_mode or "default"

    def mode_of(self, options: list[str], folder: str) -> str:
        """Says what a child with these options may do unasked, in the host's own terms."""
        return " ".join(options) or "its default"

    def options(self, parent_mode: str | None, extra: list[str]) -> list[str]:
        """Returns a child's options, which allow no more than its parent's mode.

        A person, and an agent that may do anything, choose them freely."""
        if parent_mode in (None, "bypassPermissions"):
            return extra
        words = [part for word in extra for part in word.split("=", 1)]
        names_a_model = len(words) == 2 and words[0] in ("-m", "--model") and words[1][:1] != "-"
        if extra and not names_a_model:
            raise RefusedError(
                f"{' '.join(extra)} could give the child more permission than you have (mode "
                f"{parent_mode}); pass only --model, or ask your user to run the command"
            )
        return [*self.limits(f"{parent_mode}"), *(["--model", words[1]] if extra else [])]

    def sandbox_options(self, folder: str) -> list[str]:
        """Returns the options under which a child edits and runs anything, in the host's sandbox.

        Refuses if that cannot start here."""
        raise RefusedError(
            f'bus knows no sandbox of {self.host.title}; leave out mode = "sandbox", and allow '
            "what the jobs need in its own settings"
        )

    def joined(self, granted: list[str], others: list[str]) -> list[str]:
        """Returns both lists of options as one. Where they differ, `others` prevail."""
        return [*granted, *others]

    def limits(self, parent_mode: str) -> list[str]:
        """Returns the options that allow a child no more than that mode does."""
        raise NotImplementedError
