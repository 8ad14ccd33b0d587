"""Mail that a tool has taken counts as read only once the tool's reply has been written out."""

import sys

import anyio

from bus.mail.reading import Reading


class Handover(anyio.AsyncFile[str]):
    """The server's stdout. If the server is killed, what it holds comes back when leases lapse."""

    def __init__(self) -> None:
        super().__init__(open(sys.stdout.fileno(), "w", encoding="utf-8", closefd=False))  # noqa: SIM115
        self._unwritten: dict[str, Reading] = {}

    def hold(self, reading: Reading) -> None:
        """The reply must show the messages' tokens, which are how it is recognised."""
        if reading.messages:
            self._unwritten[f"{reading.messages[-1].token}"] = reading

    async def write(self, line: str) -> int:
        written = await super().write(line)
        await self.flush()
        for token in [token for token in self._unwritten if token in line]:
            self._unwritten.pop(token).__exit__(None, None, None)
        return written

    def give_back(self) -> None:
        while self._unwritten:
            self._unwritten.popitem()[1].__exit__(None, BrokenPipeError(), None)
