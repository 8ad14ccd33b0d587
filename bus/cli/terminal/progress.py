"""The progress bar of `bus wait`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rich.console import Console

from bus import text
from bus.messages.model import Message

if TYPE_CHECKING:
    from bus.api.messages import MailApi
    from bus.messages import wait


class WaitProgress:
    def __init__(self, bus: MailApi) -> None:
        from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

        self._bus, self._total = bus, 0
        self._bar = Progress(
            SpinnerColumn(),
            BarColumn(20),
            TextColumn("{task.completed}/{task.total}"),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False),
            console=Console(stderr=True),
            transient=True,
        )
        self._task = self._bar.add_task("")

    def __call__(self, progress: wait.Progress) -> None:
        left = len(progress.pending) + progress.left_in_queue
        self._total = max(self._total, len(progress.ids), left)
        names = map(_pending, self._bus.stored(progress.pending[:4]))
        words = text.line(", ".join(names) or f"{left:,} left")
        self._bar.update(
            self._task, total=self._total, completed=self._total - left, description=words
        )
        self._bar.start()

    def close(self) -> None:
        self._bar.stop()


def _pending(message: Message) -> str:
    if message.is_parked:
        return f"#{message.id} (parked)"
    doing = "unread" if message.status == "new" else "working"
    return f"#{message.id} {message.holder_name or message.to_name} ({doing})"
