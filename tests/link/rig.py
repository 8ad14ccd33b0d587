"""Several buses, each with a real `bus link`, around a real nats-server on loopback."""

import asyncio
import shutil
import socket
import subprocess
import sys

import nats

from bus.link import health
from tests.rig.home import Home, wait_until
from tests.rig.tools import need


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Server:
    def __init__(self, home, config=""):
        self.home, self.port = home, free_port()
        self.url = f"nats://127.0.0.1:{self.port}"
        self.storage, self.log = home.root / "jetstream", home.root / "server.log"
        self.config = home.root / "server.conf"
        self.config.write_text(config)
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

    def frames(self):
        return self.call(lambda jetstream: jetstream.stream_info("BUS")).state.messages


class Machine:
    """A home and its link."""

    def __init__(self, home, name, server):
        self.home, self.name, self.server, self.process = home, name, server, None
        self.remarks = home.root / "link.log"

    def __getattr__(self, name):
        return getattr(self.home, name)

    def start(self, *options, prelude=None):
        """`prelude` is Python that the link's process runs first."""
        bus = [sys.executable, "-c", f"{prelude}\nimport bus.cli\nbus.cli.main()"]
        with self.remarks.open("a") as log:
            argv = ["link", "run", self.server.url, "--as", self.name, *options]
            argv[:0] = bus if prelude else ["bus"]
            self.process = self.home.spawn(*argv, stdout=subprocess.DEVNULL, stderr=log)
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
            return health.status(bus.store)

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
    """Its first home holds the server, and is the caller's to close."""

    def __init__(self, home, config=""):
        self.home, self.server, self._homes = home, Server(home, config), []

    def machine(self, name, *agents):
        self._homes.append(Home(self.home.root / f"m{len(self._homes)}"))
        self._homes[-1].register(*agents)
        return Machine(self._homes[-1], name, self.server)

    def link(self, *machines):
        for machine in machines:
            machine.start()
        for machine in machines:
            machine.until_connected().until_knows(*(m for m in machines if m is not machine))
        return machines

    def close(self):
        for home in self._homes:
            home.close()
