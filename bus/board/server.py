"""The board's socket and process."""

import os
import secrets
import socket
import threading
import webbrowser
from typing import Self

import uvicorn

from bus import hosts
from bus.agents.model import HUMAN
from bus.api import Bus
from bus.board import routes
from bus.board.auth import Guard
from bus.board.threads import BusThreads
from bus.errors import RefusedError


class Board:
    """Listens from the moment it is made, so its address works as soon as it is printed."""

    def __init__(self, port: int) -> None:
        if hosts.here():
            raise RefusedError(
                "the board acts as the person, which an agent's session never does; "
                "ask the person to run `bus board` in a terminal of their own"
            )
        with Bus(me=HUMAN) as bus:
            self._threads = BusThreads(bus.path)
        try:
            self._socket = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            raise RefusedError(
                f"cannot listen on port {port} ({os.strerror(error.errno or 0)}); "
                "choose another with --port, or leave it out"
            ) from None
        # Nagle's algorithm would hold back the second write of each response for 40 ms.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._origin = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        secret = secrets.token_urlsafe(24)
        self._guard = Guard(routes.application(self._threads, f"/{secret}"), secret)
        self.url = f"{self._origin}/{secret}/"

    def open_in_browser(self) -> None:
        """Opens an address that works once, since other users can read a browser's command line."""
        address = self._origin + self._guard.issue_ticket()
        # A browser that lives in the terminal does not return until it is closed.
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    def run(self) -> None:
        """Serves until a signal ends it."""
        config = uvicorn.Config(
            self._guard,
            log_level="warning",  # A log of requests would hold the secret.
            lifespan="on",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=3,
        )
        _Server(config, self._threads).run([self._socket])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, threads: BusThreads) -> None:
        super().__init__(config)
        self._threads = threads

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._threads.stop()  # uvicorn waits for open responses, and a stream never ends by itself.
        await super().shutdown(sockets)
