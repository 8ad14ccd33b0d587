"""Monitor files, a web server on loopback, and the processes that `bus watch` leaves running."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil

from bus import trust
from bus.agents import registry
from bus.messages import recovery
from bus.store.database import Store
from bus.watch.monitors import Monitors, definition
from bus.watch.monitors.worker import Worker
from tests.support.home import wait_until


def watchers(home, entry="bus.watch"):
    """Those of this home: each has the home's own database on its command line."""
    return [
        process
        for process in psutil.process_iter(["cmdline"])
        if str(home.db) in (words := process.info["cmdline"] or ()) and entry in " ".join(words)
    ]


def end_watchers(home):
    """All are frozen first, so that none sees another's death and reports it."""
    found = watchers(home)
    for process in found.copy():
        with suppress(psutil.NoSuchProcess):
            process.suspend()
            found += process.children(recursive=True)
    for process in found:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    wait_until(lambda: not any(map(is_running, found)), "the watchers to end")


def _parent(process):
    with suppress(psutil.NoSuchProcess):
        return process.ppid()


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def observed(message):
    return [line[2:] for line in message.body.split("\n") if line.startswith("| ")]


class Watching:
    def __init__(self, home):
        self.home, self.project, self._store = home, home.project, None

    def write(self, name, content, root=None):
        """Atomically, so that no look meets half a file."""
        path, draft = (root or self.project) / name, self.home.root / "draft"
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content if isinstance(content, bytes) else content.encode())
        return draft.replace(path)

    def declare(self, watch, more="", *, id="m", body="Do the thing.", root=None, approved=True):
        content = f"---\nwatch: {watch}\n{more}\n---\n{body}\n"
        path = self.write(f".claude/monitors/{id}.md", content, root)
        monitor = definition.load(path, str(root or self.project))
        if approved:
            assert monitor.problem is None
            trust.approve(monitor.place, monitor.digest)
        return monitor

    def git(self, *lines, folder=None):
        """Each line is one git command."""
        identity = "-c", "user.name=Tester", "-c", "user.email=tester@example.com"
        for line in lines:
            done = self.home.run("git", "-C", folder or self.project, *identity, *line.split())
            assert done.returncode == 0, done.stderr

    def stored(self):
        """Every byte of the state folder."""
        paths = self.home.db.parent.iterdir()
        return b"".join(path.read_bytes() for path in paths if path.is_file())

    def mail(self, sender="monitor:m", to=None):
        log = self.home.log()
        return [m for m in log if m.from_name == sender and to in (None, m.to_name)]

    def wait_for(self, words, sender="monitor:m", to=None):
        def find():
            found = self.mail(sender, to)
            return next((m for m in found if words in f"{m.subject}\n{m.body}"), None)

        try:
            return wait_until(find, repr(words))
        except TimeoutError as error:
            raise TimeoutError(f"{error}: {self.home.log()} {self.home.errors()}") from None

    def read(self, name="ann"):
        with self.home.api(name) as bus:
            return bus.inbox()

    def wait_for_baseline(self, monitor):
        query = "SELECT 1 FROM monitors WHERE place = ? AND scope = ?"
        values = monitor.place, monitor.front.watch.scope
        wait_until(lambda: self.home.sql(query, *values), "the baseline")

    def wait_until_held(self, times):
        query = "SELECT coalesce(sum(times), 0) FROM monitor_changes WHERE message = 0"
        wait_until(lambda: self.home.sql(query) == [(times,)], f"{times} held changes")

    def runners(self):
        """A child looks like its runner until it has started its own program."""
        found = watchers(self.home, "bus.watch.monitors.runner")
        pids = {each.pid for each in found}
        return [each for each in found if _parent(each) not in {None, *pids}]

    def monitors(self, folder=None):
        """What `bus watch` calls, without a process for each call."""
        self._store = self._store or Store(self.home.db)
        return Monitors(self._store, str(folder or self.project))

    def close(self):
        if self._store:
            self._store.close()

    @contextmanager
    def running(self, monitor, *recipients):
        """The runner's own thread for one monitor, in this process. By default it mails `ann`."""
        home, recipients = self.home, recipients or ["ann"]
        home.register(*recipients)
        worker = Worker(str(home.db), monitor, None)
        worker.set_recipients([home.agent(name).agent_id for name in recipients])
        worker.start()
        try:
            self.wait_for_baseline(monitor)
            yield
        finally:
            worker.stop()
            worker.join(30)
        assert home.errors() == ""

    def exit(self, *names):
        with self.home.api() as bus, bus.store.write() as store:
            for name in names:
                recovery.mark_dead(store, registry.named(store, name), "exited")


class Site(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.first_replies = [], []
        self.answer("hello")
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def answer(self, body, status=200, **headers):
        self.reply = body.encode(), status, {k.replace("_", "-"): v for k, v in headers.items()}

    def wait_for_looks(self):
        """Until the present reply has been fetched, and acted on."""
        seen = len(self.requests)
        wait_until(lambda: len(self.requests) >= seen + 2, "two more requests")

    def handle_error(self, *_):
        """A client that has seen enough hangs up."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.requests.append(self)
        body, status, headers = (self.server.first_replies or [self.server.reply]).pop()
        self.send_response(status)
        for name, value in (headers | {"content-length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(body)

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass
