"""A WebSocket as the feed of a stream."""

from typing import Any

from websockets import exceptions
from websockets.headers import validate_subprotocols
from websockets.sync import client
from websockets.typing import Subprotocol
from websockets.uri import parse_uri

from bus import text
from bus.errors import BusError, UsageError
from bus.watch import redaction, subprocesses
from bus.watch.running_streams import Ending
from bus.watch.streams.feeds import Feed, Take

_LARGEST_FRAME = 16 << 20


class _Direct(client.ClientConnection):
    """Refuses redirects, which would send the subprotocols, perhaps tokens, to another server."""

    def handshake(self, *arguments: Any, **options: Any) -> None:
        try:
            super().handshake(*arguments, **options)
        except exceptions.InvalidStatus as refusal:
            if 300 <= refusal.response.status_code < 400:
                raise exceptions.SecurityError("it redirects, which is not followed") from None
            raise


class Socket(Feed):
    def __init__(self, url: str, subprotocols: list[str]) -> None:
        self._url, self._subprotocols = url, [Subprotocol(name) for name in subprotocols]
        try:
            parse_uri(url)
        except (exceptions.InvalidURI, ValueError):
            raise UsageError(
                "--ws is not a WebSocket URL; write ws://HOST/PATH or wss://"
            ) from None
        try:
            validate_subprotocols(self._subprotocols)
        except ValueError:
            raise UsageError("a subprotocol is one word; repeat --protocol for each") from None
        super().__init__([url, *redaction.in_url(url), *redaction.like_tokens(subprotocols)])
        self.label = redaction.origin(url)

    def connect(self) -> None:
        try:
            self._socket = client.connect(
                self._url,
                subprotocols=self._subprotocols or None,
                max_size=_LARGEST_FRAME,
                max_queue=2,
                close_timeout=1,
                create_connection=_Direct,
            ).__enter__()
        # The last two come of a host name that cannot be encoded, and of a SOCKS proxy.
        except (OSError, exceptions.WebSocketException, ValueError, ImportError) as error:
            words = f"could not connect to {self.label}: {error}; check the URL and the server"
            raise BusError(self.redact(words)) from None

    def follow(self, take: Take) -> Ending:
        try:
            while True:
                frame = self._socket.recv()
                if isinstance(frame, bytes):
                    frame = f"(a binary frame of {text.count(len(frame), 'byte')})"
                take(subprocesses.events([frame[: subprocesses.LONGEST_READ]]))
        except exceptions.ConnectionClosed as closed:
            return Ending(words=f"the socket to {self.label} closed: {closed}")

    def close(self) -> None:
        self._socket.close()
