"""Runs in a child's tmux pane, starts its host, and reports what the child's hooks cannot.

That is a host that never starts, one that dies, and time running out. It acts only on the process
that it started itself. If it is killed too, the parent's own monitor finds the death.
"""

from __future__ import annotations

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import psutil

from bus import hosts
from bus.agents import registry
from bus.agents.model import Agent
from bus.drain import job_reminders
from bus.errors import for_the_log
from bus.hosts.base import CHILD_VARIABLE
from bus.messages import children, recovery, storage
from bus.messages.model import Message
from bus.store import error_log
from bus.store.database import Store
from bus.store.signals import Listener
from bus.system import environment, processes
from bus.workers.launchers.tmux import TmuxLauncher

_START_LIMIT = 60  # Seconds until the first prompt.
_CLOSING_GRACE = 15  # Seconds that a finished child has to end its turn.


def _environment(caller: int) -> dict[str, str]:
    """The caller's, which tmux does not pass on. Reading it keeps its secrets off command lines."""
    try:
        inherited = psutil.Process(caller).environ()
    except psutil.Error:
        inherited = {}
    return environment.for_this_pane(inherited or os.environ)  # macOS may show none.


_screen = TmuxLauncher().recent_output


def _end(host: subprocess.Popen[bytes]) -> None:
    host.terminate()
    try:
        host.wait(5)
    except subprocess.TimeoutExpired:
        host.kill()


class Supervisor:
    def __init__(self, store: Store, job: int, host: str, *, close: bool) -> None:
        self._store, self._job, self._host, self._close = store, job, hosts.get(host), close
        self._is_hung_up = False
        self._start_by, self._close_by = time.monotonic() + _START_LIMIT, float("inf")

    @property
    def _child(self) -> Agent:
        child = children.of_job(self._store, self._job)
        assert child
        return registry.get(self._store, child.agent_id)

    def run(self, caller: int, command: list[str]) -> None:
        signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C in the pane is for the host.
        for closing in (signal.SIGHUP, signal.SIGTERM):
            signal.signal(closing, lambda *_: setattr(self, "_is_hung_up", True))
        variables = _environment(caller) | {"BUS_DB": self._store.path}
        with self._store.write() as store:
            if not storage.get(store, self._job).is_unfinished:
                return  # Its caller was killed first, and the name may be another child's by now.
            child = self._child
            registry.update(store, child, pid=os.getpid(), process=processes.stamp(os.getpid()))
        try:
            host = subprocess.Popen(command, env=variables | {CHILD_VARIABLE: child.agent_id})
        except OSError as error:
            self._report(f"could not run `{command[0]}` ({error.strerror}); install it on PATH")
            return
        # While this listens, other processes leave the child's death for it to report.
        with self._store.signals.listen(child.agent_id, "supervisor") as listener:
            how = self._watch(host, listener)
            if self._is_hung_up:  # The screen is gone, so its own last hook can say more.
                _end(host)
            if how:
                self._report(how)
        _end(host)

    def _watch(self, host: subprocess.Popen[bytes], listener: Listener) -> str | None:
        """Returns when the host has ended or should; says how, unless the job was over by then."""
        last_error = ""
        while host.poll() is None and not self._is_hung_up:
            try:
                child, job = self._look()
                if not (job.is_unfinished or self._close or child.awaits_brief):
                    self._stay(host)
                    return None
                if how := self._reason_to_end(child, job):
                    return how
            except Exception as error:  # If this process ended, tmux would end the child's work.
                if last_error != (
                    last_error := f"supervisor of #{self._job}: {for_the_log(error)}"
                ):
                    error_log.write(self._store.path, last_error)
            listener.wait(0.5)
        if self._is_hung_up:
            return "was closed"
        status = host.returncode
        return f"crashed (signal {-status})" if status < 0 else f"exited with status {status}"

    def _look(self) -> tuple[Agent, Message]:
        store = self._store
        recovery.recover_if_needed(store)
        with store.read():
            child, job = self._child, storage.get(store, self._job)
        if child.activity == "busy" and self._host.has_failed_silently(child):
            with store.write():
                job_reminders.remind(store, child)  # As a hook would, at a turn's end.
                registry.update(store, child, activity="idle", turn=None)
        if job.is_unfinished and (job.deadline or 1 << 62) - store.tick < 1500:
            screen = _screen()  # Any process may be the one that finds its time is up.
            with store.write():
                registry.update(store, child, last_words=screen)
            time.sleep(0.25)  # That rang this listener.
        return child, job

    def _reason_to_end(self, child: Agent, job: Message) -> str | None:
        now = time.monotonic()
        if not job.is_unfinished:
            self._close_by = min(self._close_by, now + _CLOSING_GRACE)
            return "was closed" if child.activity == "idle" or now > self._close_by else None
        if not child.awaits_brief:
            return None
        if obstacle := self._host.startup_obstacle(_screen()):
            return f"is stuck at a dialog: {obstacle} ({child.cwd})"
        is_late = now > self._start_by
        return f"took no prompt in {_START_LIMIT} s; check `bus doctor`" if is_late else None

    def _stay(self, host: subprocess.Popen[bytes]) -> None:
        """The job is over, and the session is now its user's."""
        signal.signal(signal.SIGHUP, lambda *_: host.send_signal(signal.SIGHUP))
        signal.signal(signal.SIGTERM, lambda *_: host.terminate())
        host.wait()

    def _report(self, how: str) -> None:
        screen = _screen()
        with self._store.write() as store:
            child = self._child
            latest = children.of_agent(store, child.agent_id)
            # Its host can move a conversation to a process outside any pane, where it goes on.
            has_moved = child.pid and not child.pane and not child.awaits_brief
            if has_moved and processes.is_running(child.pid, child.process):
                return
            if child.is_live and latest and latest.job == self._job:
                recovery.mark_dead(store, child, how, last_words=screen)


def main(orders_path: str) -> None:
    with open(orders_path, encoding="utf-8") as file:
        orders = json.load(file)
    Path(orders_path).unlink(missing_ok=True)  # Its caller would, but may be killed first.
    with Store(orders["path"]) as store:
        supervisor = Supervisor(store, orders["job"], orders["host"], close=orders["close"])
        supervisor.run(orders["caller"], orders["command"])
