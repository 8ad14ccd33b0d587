"""Mail that a tool has taken counts as read only once the tool's reply has been written out."""

import os
import select
import sys

import anyio

from bus.messages.reading import Reading


class Stdout(anyio.AsyncFile[str]):
    """The server's stdout. If the server is killed, its mail returns when the leases expire."""

    def __init__(self) -> None:
        super().__init__(sys.stdout)
        self._unwritten: dict[str, Reading] = {}

    def hold(self, reading: Reading) -> None:
        """Keeps the mail unconfirmed until a line that holds its token has been written."""
        if reading.messages:
            self._unwritten[f"{reading.messages[-1].token}"] = reading

    async def write(self, line: str) -> int:
        """Writes a line, then confirms the mail in it.

        It uses no thread, so that nothing runs between the two. Otherwise a client that stops its
        server on seeing the reply would get that mail again.
        """
        stdout, left = sys.stdout.fileno(), memoryview(line.encode())
        while left:
            if not select.select([], [stdout], [], 0)[1]:
                await anyio.wait_writable(stdout)
            left = left[os.write(stdout, left[: select.PIPE_BUF]) :]  # More could block.
        for token in [token for token in self._unwritten if token in line]:
            self._unwritten.pop(token).confirm()
        return len(line)

    async def flush(self) -> None:
        pass

    def give_back(self) -> None:
        while self._unwritten:
            self._unwritten.popitem()[1].give_back()
