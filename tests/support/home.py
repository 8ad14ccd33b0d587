"""A throwaway home in which tests run the real `bus` command, hooks and monitor."""

import json
import os
import queue
import subprocess
import sys
import threading
import time
import uuid
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from string import Template

import apsw

from bus import Bus, hosts
from bus.hosts import shipped
from bus.system import processes

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
WOKEN = ("wake", "claimed", "done")  # A real host may take mail before its sender's receipt.


def wait_until(condition, what="the condition", timeout=30):
    """Polls, and returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(0.02)
    return value


class Home:
    """Nothing that it runs sees this machine's own home or environment."""

    def __init__(self, root):
        self.root = Path(root).resolve()
        self.home, self.project = self.root / "home", self.root / "project"
        self.db = self.home / ".bus" / "bus.db"
        for folder in (self.home, self.project, self.root / "tmp"):
            folder.mkdir(parents=True, exist_ok=True)
        self.env = {
            "HOME": str(self.home),
            "PATH": f"{BIN}:{os.defpath}:/usr/local/bin:/opt/homebrew/bin",
            "LANG": "C.UTF-8",
            "TMPDIR": str(self.root / "tmp"),
            "TMUX_TMPDIR": str(self.root / "tmp"),
        }
        self._processes = []
        self._tmux_servers = set()

    def run(self, *argv, input="", env=None, cwd=None, timeout=90):
        return subprocess.run(
            [str(word) if not isinstance(word, bytes) else word for word in argv],
            env=self.env | (env or {}),
            cwd=cwd or self.project,
            input=input,
            capture_output=True,
            text=not isinstance(input, bytes),
            timeout=timeout,
            check=False,
        )

    def bus(self, *argv, status=0, **options):
        """Runs a command, checks its exit status, and returns its JSON."""
        done = self.run("bus", *argv, **options)
        assert done.returncode == status, (done.stdout, done.stderr)
        assert done.stdout.startswith('{"ok":true'), (done.stdout, done.stderr)
        return json.loads(done.stdout)

    def refusal(self, *argv, status=1, **options):
        """Runs a command that must fail with one line, and returns the line."""
        done = self.run("bus", *argv, **options)
        error = os.fsdecode(done.stderr)
        assert done.returncode == status, (done.stdout, error)
        assert error.startswith("bus: ") and error.count("\n") == 1, error
        assert "BUS_DEBUG" not in error, error
        return error

    def spawn(self, *argv, env=None, **options):
        """A background process, which is killed with the home."""
        options = {"stdin": subprocess.DEVNULL, "cwd": self.project, "text": True} | options
        process = subprocess.Popen(list(map(str, argv)), env=self.env | (env or {}), **options)
        self._processes.append(process)
        # Linux shows a new program's command line only a moment after `Popen` has returned.
        while not processes.command(process.pid) and process.poll() is None:
            time.sleep(0.001)
        return process

    def lines(self, *argv, **options):
        return Lines(self.spawn(*argv, stdout=subprocess.PIPE, **options))

    def api(self, me=None):
        return Bus(self.db, me=me)

    def register(self, *names):
        with self.api() as bus:
            for name in names:
                bus.register(name)

    def send(self, to, body, *argv, **options):
        """Returns the message's id."""
        return self.bus("send", "--to", to, "--body", body, *argv, **options)["message"]["id"]

    def show(self, message_id):
        with self.api() as bus:
            return bus.show(message_id)

    def agent(self, name):
        with self.api() as bus:
            return bus.agent(name)

    def log(self, **filters):
        with self.api() as bus:
            return bus.log(**{"limit": 100_000} | filters)

    def sql(self, statement, *values):
        connection = apsw.Connection(str(self.db), apsw.SQLITE_OPEN_READWRITE)
        connection.set_busy_timeout(10_000)
        try:
            return connection.execute(statement, values).fetchall()
        finally:
            connection.close()

    def lapse(self):
        """Makes every lease run out."""
        self.sql("UPDATE messages SET lease_from = 0, lease_until = 1 WHERE lease_until NOTNULL")

    def errors(self):
        log = Path(f"{self.db}-errors.log")
        return log.read_text() if log.exists() else ""

    def configure(self, toml):
        path = self.home / ".config" / "bus" / "config.toml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(toml)

    def session(self, name=None, **options):
        return HookedSession(self, name, **options)

    def tmux(self, *argv, server="tmux.sock"):
        """Runs a command on a private tmux server."""
        self._tmux_servers.add(server)
        done = self.run("tmux", "-u", "-f", os.devnull, "-S", self.root / server, *argv)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()
        # TMUX_TMPDIR puts the server that `bus delegate` may have started in this home too.
        for server in [*self._tmux_servers, *self.root.glob("tmp/tmux-*/*")]:
            self.run("tmux", "-S", self.root / server, "kill-server")


class Lines:
    """A background process's output."""

    def __init__(self, process):
        self.process, self._lines = process, queue.Queue()
        threading.Thread(
            target=lambda: [*map(self._lines.put, process.stdout)], daemon=True
        ).start()

    def next(self, timeout=20):
        return self._lines.get(timeout=timeout)

    def is_silent(self, seconds=1.0):
        """Absence has no condition to poll for, so this one waits."""
        try:
            self._lines.put(self.next(seconds))
        except queue.Empty:
            return True
        return False


class HookedSession:
    """Plays Claude Code's part: a real process, whose events run the real hook table."""

    def __init__(self, home, name, *, id=None, source="startup", cwd=None, env=None, armed=False):
        self.home, self.title, self.id = home, name, id or str(uuid.uuid4())
        self.cwd, self._env = cwd or home.project, env or {}
        self.process = home.spawn("sleep", "3600")
        self.transcript = None
        self.started = self.hook("SessionStart", source=source)
        if armed:
            self.prompt("/bus")
            self.stop()

    @property
    def env(self):
        return {"CLAUDE_CODE_SESSION_ID": self.id, "CLAUDE_PID": str(self.process.pid)} | self._env

    def command(self, event):
        hook = json.loads(shipped.filled("hooks/claude.json"))["hooks"][event][0]["hooks"][0]
        words = [hook["command"], *hook["args"]]
        return [Template(word).safe_substitute(CLAUDE_PLUGIN_ROOT=self.plugin) for word in words]

    @cached_property
    def plugin(self):
        """A folder with the gate as `bus install` writes it."""
        (hooks := self.home.root / f"plugin-{uuid.uuid4().hex}" / "hooks").mkdir(parents=True)
        (hooks / "gate.sh").write_text(shipped.gate(hosts.get("claude")))
        return hooks.parent

    def payload(self, event, **fields):
        common = {"session_id": self.id, "cwd": str(self.cwd), "hook_event_name": event}
        common |= {"session_title": self.title} if self.title else {}
        common |= {"transcript_path": str(self.transcript)} if self.transcript else {}
        return json.dumps(common | fields)

    def hook(self, event, **fields):
        payload = self.payload(event, **fields)
        done = self.home.run(*self.command(event), input=payload, env=self.env, cwd=self.cwd)
        assert (done.returncode, done.stderr) == (0, "")
        return Output(json.loads(done.stdout or "{}"))

    def prompt(self, words="carry on", **fields):
        return self.hook(
            "UserPromptSubmit", prompt=words, **{"prompt_id": str(uuid.uuid4())} | fields
        )

    def wake(self, line="[bus] #0"):
        """The prompt that the host makes of a monitor's line."""
        summary = '<summary>Monitor event: "bus mail"</summary>'
        event = f"<event>{line.strip()}</event>"
        return self.prompt(f"<task-notification>\n{summary}\n{event}\n</task-notification>")

    def tools(self, result="", **fields):
        calls = [{"tool_name": "Bash", "tool_input": {}, "tool_response": result}]
        return self.hook("PostToolBatch", tool_calls=calls, **fields)

    def stop(self, words="ok", **fields):
        return self.hook("Stop", last_assistant_message=words, **fields)

    def clear(self):
        self.hook("SessionEnd", reason="clear")
        self.id = str(uuid.uuid4())
        return self.hook("SessionStart", source="clear")

    def exit(self):
        self.hook("SessionEnd", reason="prompt_input_exit")
        self.crash()

    def crash(self):
        self.process.kill()
        self.process.wait()

    def bus(self, *argv, **options):
        return self.home.bus(*argv, env=self.env, cwd=self.cwd, **options)

    def send(self, to, body, *argv):
        return self.home.send(to, body, *argv, env=self.env)

    @property
    def info(self):
        return self.bus("whoami")

    def monitor(self, role="monitor"):
        """Started as the plugin starts it, and listening by the time this returns."""
        script = self.home.root / "monitor.sh"
        script.write_text(shipped.filled("plugin/monitor.sh"))
        lines = self.home.lines("sh", script, role, env=self.env)
        wait_until(lambda: self.info.get("wake"), "the monitor to listen")
        return lines


class Transcript:
    """Writes the rows that Claude Code writes."""

    def __init__(self, session, clock=time.time):
        self.path = session.transcript = session.home.root / f"{session.id}.jsonl"
        self.rows, self._clock = 0, clock
        self.add("user")

    def add(self, kind, parent=None, **fields):
        stamp = (
            datetime.fromtimestamp(self._clock(), UTC)
            .isoformat(timespec="milliseconds")
            .replace("+00:00", "Z")
        )
        parent, self.rows = parent or self.rows, self.rows + 1
        row = {"parentUuid": f"row-{parent}." if parent else None, "uuid": f"row-{self.rows}."}
        with self.path.open("a") as file:
            print(json.dumps(row | {"type": kind, "timestamp": stamp} | fields), file=file)

    def attach(self, context):
        self.add("attachment", attachment={"type": "hook_additional_context", "content": [context]})


class Output(dict):
    @property
    def context(self):
        return self.get("hookSpecificOutput", {}).get("additionalContext", "")

    @property
    def is_blocked(self):
        return self.get("decision") == "block"
