"""Several buses, each with a real `bus link`, around a real nats-server on loopback."""

import asyncio
import shutil
import socket
import subprocess

import nats

from bus.link import status
from tests.link.forked import Forked
from tests.support.home import Home, wait_until
from tests.support.systems import IS_LINUX
from tests.support.tools import need


def reserve_port():
    """Returns a port, and a socket that keeps it from all but a server that asks for it."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("", 0))
    port = holder.getsockname()[1]
    if not IS_LINUX:  # macOS would leave a caller waiting, where it should be refused.
        holder.close()
    return port, holder


class Server:
    def __init__(self, home):
        self.home = home
        self.port, self._reserved = reserve_port()  # It is this server's even while that is down.
        self.url = f"nats://127.0.0.1:{self.port}"
        self.storage, self.log = home.root / "jetstream", home.root / "server.log"
        self.config = home.root / "server.conf"
        self.config.touch()
        self.program, self.process = need("nats-server"), None

    def start(self, *, jetstream=True):
        self.log.write_text("")
        argv = [self.program, "-a", "127.0.0.1", "-p", self.port, "-c", self.config, "-l", self.log]
        self.process = self.home.spawn(*argv, *(["-js", "-sd", self.storage] if jetstream else []))
        wait_until(lambda: "Server is ready" in self.log.read_text(), "the server")
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        if self.process:
            self.kill()
        self._reserved.close()

    def wipe(self):
        self.kill()
        shutil.rmtree(self.storage)
        self.start()

    def call(self, action):
        """Runs `action(jetstream)` on a connection of the test's own."""

        async def connected():
            async with await nats.connect(self.url, allow_reconnect=False) as client:
                return await action(client.jetstream())

        return asyncio.run(connected())

    def publish_raw(self, subject, headers):
        """Publishes what no client library would."""
        with socket.create_connection(("127.0.0.1", self.port)) as line:
            line.sendall(b'CONNECT {"headers":true,"verbose":false}\r\n')
            sizes = (len(headers), len(headers) + 1)
            line.sendall(b"HPUB %b %d %d\r\n%bz\r\nPING\r\n" % (subject, *sizes, headers))
            with line.makefile("rb") as answers:
                assert b"PONG\r\n" in answers

    def stream(self):
        return self.call(lambda jetstream: jetstream.stream_info("BUS")).state

    def packets(self):
        return self.stream().messages


class Machine:
    """A home and its link."""

    def __init__(self, home, name, server, prelude=None):
        self.home, self.name, self.server, self.process = home, name, server, None
        self.remarks, self.prelude = home.root / "link.log", prelude

    def __getattr__(self, name):
        return getattr(self.home, name)

    def start(self, *options, prelude=""):
        argv = ["link", "run", self.server.url, "--as", self.name, *options]
        if prelude or self.prelude is not None:
            prelude = (self.prelude or "") + prelude
            self.process = Forked(self, *argv, log=self.remarks, prelude=prelude)
            return self
        with self.remarks.open("a") as log:
            self.process = self.home.spawn("bus", *argv, stdout=subprocess.DEVNULL, stderr=log)
        return self

    def refused(self, *options, name=None):
        """The line with which its link refuses to run."""
        return self.refusal("link", "run", self.server.url, "--as", name or self.name, *options)

    def kill(self):
        assert self.process.poll() is None, self.remarks.read_text()
        self.process.kill()
        self.process.wait()

    @property
    def status(self):
        with self.api() as bus:
            return status.current(bus.store)

    def until_connected(self):
        def is_connected():
            assert self.process.poll() is None, self.remarks.read_text()
            return self.status.state == "connected"

        wait_until(is_connected, f"{self.name} to connect", 60)
        return self

    def until_knows(self, *others):
        names = {other.name for other in others}
        wait_until(lambda: names <= {m.name for m in self.status.machines}, f"news of {names}", 60)

    def until_listed(self, name):
        def listed():
            with self.api() as bus:
                return next((agent for agent in bus.agents() if agent.name == name), None)

        return wait_until(listed, f"{name} to be listed")

    def until_drained(self, timeout=60):
        def is_drained():
            return not any(m.unsent + m.in_transit for m in self.status.machines)

        wait_until(is_drained, f"the backlog of {self.name} to go", timeout)

    def until(self, message, status):
        """The message, once it has that status."""
        wait_until(lambda: self.show(message).status == status, f"{message} to be {status}")
        return self.show(message)

    def receive(self, name):
        """Consumes the one next message."""
        with self.api(name) as bus:
            (message,) = bus.inbox(wait=True, timeout=30, limit=1)
            return message

    def arrival(self, name):
        """The next message, left unread."""
        with self.api(name) as bus:
            return wait_until(bus.peek, f"mail for {name}")[0]


class Fleet:
    """Its first home holds the server, and is the caller's to close.

    With a `prelude`, even an empty one, its links are `Forked`.
    """

    def __init__(self, home, prelude=None):
        self.home, self.server, self.prelude, self._machines = home, Server(home), prelude, []

    def machine(self, name, *agents):
        home = Home(self.home.root / f"m{len(self._machines)}")
        home.register(*agents)
        self._machines.append(Machine(home, name, self.server, self.prelude))
        return self._machines[-1]

    def link(self, *machines):
        for machine in machines:
            machine.start()
        for machine in machines:
            machine.until_connected().until_knows(*(m for m in machines if m is not machine))
        return machines

    def close(self):
        for machine in self._machines:
            if machine.process and machine.process.poll() is None:
                machine.kill()
            machine.home.close()
        self.server.close()
