"""What a child's supervisor needs from the place where it runs."""

from typing import Protocol


class Launcher(Protocol):
    def start(self, name: str, job: int, folder: str, command: list[str]) -> str:
        """Runs the command apart from this process, and returns where a person can find it."""

    def recent_output(self) -> str:
        """Returns the end of what the child has shown. Call it from the command's own process."""
