"""The board's socket and process."""

import logging
import os
import secrets
import socket
import threading
import webbrowser
from typing import Self

import uvicorn

from bus import hosts
from bus.agents.model import HUMAN
from bus.api.whole import Bus
from bus.board import routes
from bus.board.auth import Guard
from bus.board.threads import BusThreads
from bus.errors import RefusedError
from bus.system import upgrades

_TICKS = 10  # Between two looks for an upgrade. uvicorn ticks ten times a second.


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
        before = upgrades.handed_over()
        self.is_restarted = bool(before)
        """It has the address that it had before an upgrade."""
        self._socket = socket.socket(fileno=before["socket"]) if before else _listen(port)
        self._socket.set_inheritable(False)
        # Nagle's algorithm would hold back the second write of each response for 40 ms.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._origin = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self._secret = secret = before.get("secret") or secrets.token_urlsafe(24)
        self._guard = Guard(routes.application(self._threads, f"/{secret}"), secret)
        self.url = f"{self._origin}/{secret}/"

    def open_in_browser(self) -> None:
        """Opens an address that works once, since other users can read a browser's command line."""
        address = self._origin + self._guard.issue_ticket()
        # A browser that lives in the terminal does not return until it is closed.
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    def run(self) -> None:
        """Serves until a signal ends it. After an upgrade it starts again, at the same address."""
        config = uvicorn.Config(
            self._guard,
            log_level="warning",  # A log of requests would hold the secret.
            lifespan="on",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=3,
        )
        server = _Server(config, self._threads)
        server.run([self._socket.dup()])  # It closes that one. Requests then wait on this one.
        if server.is_upgraded:
            self._socket.set_inheritable(True)
            upgrades.restart(socket=self._socket.fileno(), secret=self._secret)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise RefusedError(
            f"cannot listen on port {port} ({os.strerror(error.errno or 0)}); "
            "choose another with --port, or leave it out"
        ) from None


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, threads: BusThreads) -> None:
        super().__init__(config)
        self._threads = threads
        self._upgrade = upgrades.Upgrade(__name__, logging.getLogger("uvicorn.error").warning)
        self.is_upgraded = False

    async def on_tick(self, counter: int) -> bool:
        if await super().on_tick(counter):
            return True
        self.is_upgraded = counter % _TICKS == 0 and self._upgrade.is_complete()
        return self.is_upgraded

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._threads.stop()  # uvicorn waits for open responses, and a stream never ends by itself.
        await super().shutdown(sockets)
