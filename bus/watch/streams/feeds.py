"""Where a stream's events come from: a command, a WebSocket or standard input."""

import os
import threading
from collections import deque
from collections.abc import Callable

from bus import text
from bus.errors import BusError, UsageError
from bus.watch import commands, letters, redaction
from bus.watch.streams.records import Ending, Request

_LARGEST_FRAME = 16 << 20

Take = Callable[[list[str]], None]


class Feed:
    """Standard input."""

    label = "a pipe"
    group: int | None = None

    def __init__(self) -> None:
        self.redact = redaction.Redactor()

    def connect(self) -> None:
        """May be slow. This and `start` raise what the person adding the watch should hear."""

    def start(self) -> None:
        """Called under the write lock, once the stream has its name."""

    def follow(self, take: Take) -> Ending:
        """Blocks until the source ends."""
        for lines in commands.lines_of(0):
            take(lines)
        return Ending(words="its input ended")

    def close(self) -> None:
        """Called from another thread than `follow`."""


class Command(Feed):
    def __init__(self, command: list[str], *, with_stderr: bool) -> None:
        self._command, self._with_stderr = command, with_stderr
        self.label = text.line(os.path.basename(command[0].partition(" ")[0]), 60)
        self.redact = redaction.Redactor(redaction.in_command(command))
        self._stderr: deque[str] = deque(maxlen=10)
        self._readers: list[threading.Thread] = []

    def start(self) -> None:
        self._process = commands.start(self._command, env={"PYTHONUNBUFFERED": "1", **os.environ})
        self.group = self._process.pid

    def follow(self, take: Take) -> Ending:
        def read(descriptor: int, into: Take) -> None:
            for lines in commands.lines_of(descriptor):
                into(lines)

        def take_stderr(lines: list[str]) -> None:
            self._stderr.extend(lines)
            if self._with_stderr:
                take(lines)

        process = self._process
        assert process.stdout and process.stderr
        for pipe, into in ((process.stdout, take), (process.stderr, take_stderr)):
            reader = threading.Thread(target=read, args=(pipe.fileno(), into), daemon=True)
            reader.start()
            self._readers.append(reader)
        status = process.wait()
        self._drain()  # What it piped its output through may still be writing.
        stderr = tuple(letters.cut(self.redact(line)) for line in self._stderr.copy())
        return Ending(words=f"{self.label} {commands.how_it_ended(status)}", stderr=stderr)

    def close(self) -> None:
        commands.end(self._process)
        self._drain()

    def _drain(self) -> None:
        for reader in self._readers:
            reader.join(1)  # A process that left the group can hold the pipe open for ever.


class Socket(Feed):
    def __init__(self, url: str, subprotocols: list[str]) -> None:
        from websockets.exceptions import InvalidURI
        from websockets.headers import validate_subprotocols
        from websockets.typing import Subprotocol
        from websockets.uri import parse_uri

        self._url, self._subprotocols = url, [Subprotocol(name) for name in subprotocols]
        try:
            parse_uri(url)
        except (InvalidURI, ValueError):
            raise UsageError(
                "--ws is not a WebSocket URL; write ws://HOST/PATH or wss://"
            ) from None
        try:
            validate_subprotocols(self._subprotocols)
        except ValueError:
            raise UsageError("a subprotocol is one word; repeat --protocol for each") from None
        self.label = redaction.origin(url)
        tokens = redaction.like_tokens(subprotocols)
        self.redact = redaction.Redactor([url, *redaction.in_url(url), *tokens])

    def connect(self) -> None:
        from websockets.exceptions import SecurityError, WebSocketException
        from websockets.sync import client

        client.MAX_REDIRECTS = 1  # It would offer the subprotocols to wherever it is sent.
        try:
            self._socket = client.connect(
                self._url,
                subprotocols=self._subprotocols or None,
                max_size=_LARGEST_FRAME,
                max_queue=2,
            ).__enter__()
        except SecurityError:
            words = f"{self.label} redirects, which is not followed; give the new URL"
            raise BusError(words) from None
        except (OSError, WebSocketException) as error:
            words = f"could not connect to {self.label}: {error}; check the URL and the server"
            raise BusError(self.redact(words)) from None

    def follow(self, take: Take) -> Ending:
        from websockets.exceptions import ConnectionClosed

        try:
            while True:
                frame = self._socket.recv()
                if isinstance(frame, bytes):
                    frame = f"(a binary frame of {text.count(len(frame), 'byte')})"
                take(commands.events([frame[: commands.LONGEST_READ]]))
        except ConnectionClosed as closed:
            return Ending(words=f"the socket to {self.label} closed: {closed}")


def of(request: Request) -> Feed:
    if request.command:
        # Many programs log to stderr, and a pattern keeps out the chatter of the others.
        return Command(request.command, with_stderr=bool(request.match))
    return Socket(request.ws, request.subprotocols or []) if request.ws else Feed()
