"""How a host is started as a child, and what its runs have spent."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from bus.hosts.events import Failure, Launch
from bus.hosts.meter import Meter

if TYPE_CHECKING:
    from bus.hosts.base import Host


class Launching:
    reports_dollars = False
    continues_with_a_prompt = True
    """If not, `launch` leaves the prompt out when it continues a conversation in a terminal."""
    startup_dialogs: Mapping[str, str] = {}
    """From words on the screen to what they mean, and what to do. A low window cuts a dialog's
    title off, so the words of a choice are safer."""

    def __init__(self, host: Host) -> None:
        self.host = host

    def failure_of_run(self, files: Path) -> Failure | None:
        """Returns the error that ended a headless run, if only its output in that folder tells."""
        return None

    def is_run_retrying(self, files: Path) -> bool:
        """As `is_retrying`, if only a headless run's output in that folder tells."""
        return False

    def meter(self, folder: str) -> Meter:
        """Returns what counts a child's spending. It may keep files in the folder."""
        from bus.hosts.meter import Meter

        return Meter()

    def command(self, launch: Launch) -> list[str]:
        """Returns a child's command line. A headless one runs one turn, and exits."""
        raise NotImplementedError

    def can_continue(self, session_id: str) -> bool:
        """Whether it has kept that conversation. One that was never answered may be dropped."""
        return True

    def require_a_start(self, options: list[str], folder: str, *, is_headless: bool) -> None:
        """Refuses a child that could not work in that folder, or in a worktree made from it."""

    def trust_variables(self, original: str, folder: str, files: Path) -> dict[str, str]:
        """Returns what makes the host trust a child's folder, if the user trusts the original.

        It may write in `files`, which ends with the child."""
        return {}

    def blocking_dialog(self, screen: str) -> str | None:
        """The dialog that keeps a new session from starting, if the screen shows one."""
        shown, dialogs = _letters(screen), self.startup_dialogs.items()
        return next((why for words, why in dialogs if _letters(words) in shown), None)


def _letters(words: str) -> str:
    """Drops spaces, line breaks and borders, since a narrow window wraps a dialog's words."""
    return "".join(sign for sign in words if "!" <= sign <= "~")
