"""One trial for each command, for the `commands` and `scale` sections."""

import json
import subprocess
import time
from contextlib import chdir
from functools import partial

from bus import cli
from bus.messages import states
from scripts.benchmarks.timing import Trial, fresh_words, run
from tests.support import tools
from tests.support.home import Home, HookedSession

MAIL_PATH = ("send", "reply", "inbox", "claim", "ack")
# These do not exit, or need a terminal, a real host or landed work. Only their help is timed here.
_ONLY_HELP = ("board", "mcp", "watch", "link", "attach", "resume", "review", "reject")


class Commands:
    """`me` runs the commands: a script, or else the agent of a host session. `peer` writes to it.

    A scale run fills the mailbox `swamped` and the queue `backlog`.
    """

    def __init__(self, home: Home, session: HookedSession | None = None) -> None:
        self.home, self.session = home, session
        self.me = session.title if session else "worker"
        self.env = session.env if session else {"BUS_AGENT_ID": self.me}
        home.register("worker", "peer", "swamped", "watcher")

    def mail_path(self) -> dict[str, Trial]:
        return {name: getattr(self, name) for name in MAIL_PATH}

    def others(self) -> dict[str, Trial]:
        tools.need("tmux")
        run(self.home, "bus", "install", "claude")
        # What is timed is `delegate`, not the host that it starts.
        host = self.home.root / "bin" / "claude"
        host.parent.mkdir()
        host.write_text("#!/bin/sh\nexec cat\n")
        host.chmod(0o700)
        self.home.env["PATH"] = f"{host.parent}:{self.home.env['PATH']}"
        self.home.tmux("new-session", "-d", "cat")
        tmux = self.home.tmux("display-message", "-p", "#{socket_path},#{pid},0").strip()

        trials: dict[str, Trial] = {
            "inbox --text": partial(self.inbox, "--text"),
            "show": self.show,
            "wait": self.wait,
            "cancel": self.cancel,
            "log": self.log,
            "log --json": partial(self.log, "--json"),
            "log --agent": partial(self.log, "--json", "--agent", self.me),
            "log --since": partial(self.log, "--json", "--since", "1h"),
            "log --thread": self.thread,
            "claim --queue": self.claim_job,
            "renew": self.renew,
            "retry": self.retry,
            "delegate": partial(self.delegate, tmux),
            "send --after": self.send_after,
            "work, on an empty queue": self.work,
            "trust": lambda: self._trust_and_revoke()[0],
            "trust --revoke": lambda: self._trust_and_revoke()[1],
            "jobs": self.jobs,
            "jobs --since": partial(self.jobs, "--since", "1h", "--queue", "backlog"),
            "jobs --json": partial(self.jobs, "--json"),
            "approve N": partial(self.answer, "approve", "new"),
            "deny N": partial(self.answer, "deny", "cancelled"),
            "peek": partial(self.peek, self.home.session("seen")),
            "gc --worktrees": self.gc_worktrees,
            "reserve": lambda: self._reserve_and_release()[0],
            "release": lambda: self._reserve_and_release()[1],
            "join": lambda: self._join_and_leave()[0],
            "leave": lambda: self._join_and_leave()[1],
            "uninstall claude": lambda: self._uninstall_and_install()[0],
            "install claude": lambda: self._uninstall_and_install()[1],
            "backup, when empty": lambda: self._back_up_and_restore()[0],
            "restore, when empty": lambda: self._back_up_and_restore()[1],
            "unread": self.unread,
            "monitor, to its first line": self.monitor,
        }
        printed = {
            "list": "swamped",
            "list --json": "swamped",
            "whoami": self.me,
            f"register --name {self.me}": self.me,
            "approve": '"waiting":[]',
            "watch list": "Nothing is being watched",
            "doctor": "trial message",
            "gc": "pruned",
            "init": "bus.db",
            "--help": "Example:",
            "send --help": "--to",
            "--version": "bus ",
            **{f"{name} --help": f"bus {name}" for name in _ONLY_HELP},
        }
        trials |= {
            line: partial(self._bus, shown, *line.split()) for line, shown in printed.items()
        }
        covered = {name.replace(",", " ").split()[0] for name in [*trials, *MAIL_PATH]}
        missing = {name for names in cli.MODULES.values() for name in names} - covered
        assert not missing, f"these commands have no trial: {missing}"
        return trials

    def _bus(self, shown: str, *argv: object, env: dict[str, str] | None = None) -> float:
        took, self.output = run(self.home, "bus", *argv, env=self.env | (env or {}))
        assert shown in self.output, (argv, self.output)
        return took

    def _leads_to(self, status: str, message_id: int, *argv: object) -> float:
        took = self._bus('"ok":true', *argv)
        assert self.home.show(message_id).status == status
        return took

    def _incoming(self, kind: str = "notify", *, then: str | None = None):
        """Mail for `me`, on which it has called `then`."""
        with self.home.api("peer") as bus:
            sent = bus.send(self.me, fresh_words(), kind=kind)
        return self._read(then)[0] if then else sent

    def _read(self, how: str = "claim", *, reader: str | None = None):
        with self.home.api(reader or self.me) as bus:
            taken = bus.claim()
            if how == "ack":
                bus.ack(*taken)
        return taken

    def send(self, to: str = "peer") -> float:
        took = self._bus('"ok":true', "send", "--to", to, words := fresh_words())
        assert self.home.show(json.loads(self.output)["message"]["id"]).body == words
        self._read("ack", reader="peer")
        return took

    def reply(self) -> float:
        request = self._incoming("request", then="ack")
        took = self._bus('"ok":true', "reply", request.id, words := fresh_words())
        assert [answer.body for answer in self._read("ack", reader="peer")] == [words]
        return took

    def inbox(self, *options: str) -> float:
        message = self._incoming()
        took = self._bus(message.body, "inbox", *options)
        if self.session:
            self.session.tools(self.output)
        assert self.home.show(message.id).status == "done"
        return took

    def inbox_of_backlog(self) -> float:
        self.send("swamped")
        return self._bus('"to_name":"swamped"', "inbox", "--me", "swamped", "--limit", 1)

    def claim(self) -> float:
        message = self._incoming()
        took = self._leads_to("claimed", message.id, "claim")
        self._ack(message.id)
        return took

    def ack(self) -> float:
        message = self._incoming(then="claim")
        return self._leads_to("done", message.id, "ack", message.id)

    def _ack(self, message_id: int, *, fail: bool = False) -> None:
        with self.home.api(self.me) as bus:
            bus.ack(message_id, fail=fail)
        self._read("ack", reader="peer")

    def show(self) -> float:
        message = self._incoming(then="ack")
        return self._bus(message.body, "show", message.id)

    def _asked(self):
        with self.home.api(self.me) as bus:
            return bus.send("peer", fresh_words(), kind="request")

    def wait(self) -> float:
        request = self._asked()
        with self.home.api("peer") as bus:
            answer = bus.reply(request, fresh_words())
        return self._bus(answer.body, "wait", request.id)

    def cancel(self) -> float:
        request = self._asked()
        return self._leads_to("cancelled", request.id, "cancel", request.id)

    def log(self, *options: object) -> float:
        return self._bus(self._incoming(then="ack").body, "log", *options)

    def thread(self) -> float:
        message = self._incoming(then="ack")
        return self._bus(message.body, "log", "--json", "--thread", message.id)

    def _job(self, queue: str):
        with self.home.api("peer") as bus:
            return bus.enqueue(queue, fresh_words(), tries=1)

    def claim_job(self) -> float:
        self._job("backlog")
        took = self._bus('"status":"claimed"', "claim", "--queue", "backlog")
        self._ack(json.loads(self.output)["messages"][0]["id"])
        return took

    def renew(self) -> float:
        message = self._incoming(then="claim")
        took = self._bus(f'"renewed":{message.id}', "renew", message.id)
        self._ack(message.id)
        return took

    def retry(self) -> float:
        job = self._job("flaky")
        with self.home.api(self.me) as bus:
            self._ack(bus.claim("flaky")[0].id, fail=True)
        took = self._bus('"ok":true', "retry", job.id)
        with self.home.api(self.me) as bus:
            (again,) = bus.claim("flaky")
        assert again.body == job.body
        self._ack(again.id)
        return took

    def jobs(self, *options: str) -> float:
        return self._bus(self._job("backlog").body, "jobs", *options)

    def answer(self, command: str, status: str) -> float:
        with self.home.api(self.me) as bus:
            held = bus.send("peer", fresh_words())
            with bus.store.write() as store:
                states.withhold(store, [held.id])
        took = self._leads_to(status, held.id, command, held.id)
        self._read("ack", reader="peer")
        self._read("ack")
        return took

    def peek(self, session: HookedSession) -> float:
        session.stop()  # Writes its launch record again, if another trial has removed that.
        return self._bus('"state":"idle"', "peek", session.title)

    def gc_worktrees(self) -> float:
        repository = self.home.root / "repository"
        run(self.home, "git", "init", "-q", repository)
        with chdir(repository):
            return self._bus("pruned", "gc", "--worktrees")

    def send_after(self) -> float:
        first = self._job("plan")
        argv = ("send", "--queue", "plan", "--after", first.id, fresh_words())
        took = self._bus(f'"after":[{first.id}]', *argv)
        with self.home.api(self.me) as bus:
            for _ in range(2):
                self._ack(bus.claim("plan")[0].id)
        return took

    def work(self) -> float:
        return self._bus('"remaining":0', "work", "--queue", "empty", "--headless", "--until-empty")

    def _trust_and_revoke(self) -> list[float]:
        (self.home.project / "bus.toml").write_text('[checks]\ntest = "true"\n')
        with chdir(self.home.project):
            return [self._bus("bus.toml", "trust", flag) for flag in ("--yes", "--revoke")]

    def delegate(self, tmux: str) -> float:
        name = "kid-" + fresh_words()[-8:]
        inside = {"TMUX": tmux, "TMUX_PANE": "%0"}
        took = self._bus(name, "delegate", "--name", name, "the brief", env=inside)
        started = json.loads(self.output)
        self.home.tmux("kill-window", "-t", started["child"]["window"])
        with self.home.api(self.me) as bus:
            assert bus.wait(started["message"]["id"], timeout=30).failed
        return took

    def _reserve_and_release(self) -> list[float]:
        return [self._bus("notes.md", command, "notes.md") for command in ("reserve", "release")]

    def _join_and_leave(self) -> list[float]:
        return [self._bus('["team"]', "join", "team"), self._bus('"groups":[]', "leave", "team")]

    def _back_up_and_restore(self) -> list[float]:
        """On a database of their own, since a restore would disturb the other trials."""
        folder = self.home.root / f"backup-{fresh_words()[-8:]}"
        env, copy = {"BUS_DB": str(folder / "state" / "bus.db")}, folder / "copy.db"
        self._bus("bus.db", "init", env=env)
        return [self._bus('"ok":true', name, copy, env=env) for name in ("backup", "restore")]

    def _uninstall_and_install(self) -> list[float]:
        hooks = self.home.home / ".claude" / "skills" / "bus" / "hooks" / "hooks.json"
        hooked = self.home.sql("SELECT agent_id FROM agents WHERE hooked")
        removing = self._bus("remove the plugin", "uninstall", "claude")
        assert not hooks.exists()
        installing = self._bus('"ok":true', "install", "claude")
        assert hooks.exists()
        for (agent_id,) in hooked:  # As restarting them would; later trials need them hooked.
            self.home.sql("UPDATE agents SET hooked = 1 WHERE agent_id = ?", agent_id)
        return [removing, installing]

    def unread(self) -> float:
        self.send("swamped")
        ((count,),) = self.home.sql(
            "SELECT count(*) FROM messages JOIN agents ON agent_id = to_agent"
            " WHERE name = 'swamped' AND messages.status = 'new'"
        )
        return self._bus(f"✉ {count:,} unread", "unread", "--me", "swamped")

    def monitor(self) -> float:
        with self.home.api("peer") as bus:
            message = bus.send("watcher", fresh_words())
        began = time.perf_counter()
        with self.home.spawn("bus", "monitor", "--me", "watcher", stdout=subprocess.PIPE) as child:
            line, took = child.stdout.readline(), (time.perf_counter() - began) * 1000
            child.kill()
        assert message.body in line
        self._read("ack", reader="watcher")
        return took
