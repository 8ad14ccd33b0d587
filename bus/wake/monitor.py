"""The wake monitor: nudges an idle agent that has mail. It opens the database read-only.

A host wakes its model whenever a monitor exits, so while the host lives no error ends this one.
"""

from __future__ import annotations

import os
import select
import stat
import sys
import time

from bus import hosts, sessions
from bus.agents import registry
from bus.errors import for_the_log
from bus.messages import history, receive
from bus.store import error_log, migrations
from bus.store.database import Store, locate, queries
from bus.store.signals import ANY_CHANGE, Listener
from bus.system import processes, upgrades
from bus.wake import methods, policy
from bus.wake.backoff import Backoff
from bus.watch import autostart

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from bus.agents.model import Agent

SQL = queries(__file__)

POLL_INTERVAL = 2.0
"""Seconds between looks when nothing notifies it, since a sender may die just after its commit."""

RUNNER_INTERVAL = 30.0
"""Seconds between checks that the runner of watch monitors is alive."""

_SOON = 0.25

_PRESENT = "waking"  # The topic on which each mod's monitor shows that it runs.

# Its arguments are the host's pid and the monitor's command. An exit would wake the model, so it
# runs that only once bus loads, which an upgrade or an uninstall may prevent.
_STAND_BY = """read _; host=$1; shift
until "$1" -I -c 'import bus.wake.monitor' 2>/dev/null; do kill -0 "$host" || exit; sleep 2; done
exec "$@" </dev/null"""


class Monitor:
    def __init__(
        self,
        method: methods.WakeMethod,
        find_agent: Callable[[Store], Agent | None],
        is_wanted: Callable[[], bool] = lambda: True,
        path: str | None = None,
        *,
        is_by_hand: bool = False,
        on_input: Callable[[], bool] | None = None,
        host_pid: int | None = None,
    ) -> None:
        """`on_input` is called when stdin has something, and returns False at its end.

        Of the monitors with one `host_pid`, the plugin's stands by while the mod's does the waking.
        """
        self._on_input, self._host_pid = on_input, host_pid
        self._host_stamp = processes.stamp(host_pid)
        self._presence: Listener | None = None
        self._is_by_hand = is_by_hand
        self._method, self._find_agent, self._is_wanted = method, find_agent, is_wanted
        self._path = locate(path)
        self._store: Store | None = None
        self._listener: Listener | None = None
        self._unanswered: Listener | None = None
        self._topic: str | None = None
        self._backoff = Backoff(sees_turns=self._method.role == "mod")
        self._relayed: int | None = None
        self._last_error = ""
        self._runner_checked = time.monotonic()
        self._relayed_before: int | None = upgrades.handed_over().get("relayed")

    def run(self) -> None:
        upgrade = upgrades.Upgrade(__name__, self._log)
        try:
            while self._is_wanted():
                try:
                    pause = self._look()
                except BrokenPipeError:
                    return
                except Exception as error:
                    self._suspend(error)
                    pause = POLL_INTERVAL
                if upgrade.is_complete():
                    self._close()
                    upgrades.restart(relayed=self._relayed)
                if not self._sleep(upgrade.shorten(pause)):
                    return
        finally:
            self._close()

    def change_method(self, method: methods.WakeMethod) -> None:
        self._method = method
        self._close()

    def _make_way(self, store: Store) -> None:
        """Becomes a waiting shell while the mod does the waking, which saves memory."""
        host = f"{self._host_pid}-{self._host_stamp}"  # Containers may share a pid.
        if self._method.role == "mod":
            self._presence = self._presence or store.signals.listen(_PRESENT, host)
        elif self._method.role == "monitor" and (fifo := store.signals.until_gone(_PRESENT, host)):
            self._close()
            os.dup2(fifo, 0)
            again = [f"{self._host_pid}", sys.executable, *sys.orig_argv[1:]]
            os.execv("/bin/sh", ["sh", "-c", _STAND_BY, "bus-monitor", *again])

    def listen(self) -> None:
        """Listens for its agent at once, if that has changed since the last look."""
        if self._store:
            with self._store.read() as store:
                self._listen_for(store, self._find_agent(store))

    def _look(self) -> float:
        """Returns how long to sleep."""
        if self._store and self._store.is_replaced():
            self._close()
        if self._store is None:
            if not migrations.exists(self._path):
                return _SOON
            self._store = self._open()
        if self._host_pid:
            self._make_way(self._store)
        with self._store.read() as store:
            agent = self._find_agent(store)
            if self._listen_for(store, agent):
                return 0  # Look again, now that no change can be missed.
            if agent is None:
                return POLL_INTERVAL
            reason = self._reason(store, agent)
        self._backoff.note(agent, reason, store.tick)
        is_active = (
            self._listener is not None
            and registry.active_listener(store, agent) == self._listener.name
        )
        is_time = is_active and reason and self._backoff.is_time(agent, store.now, store.tick)
        if reason and is_time and not upgrades.is_bus_away():  # Else no hook adds the mail.
            self._nudge(store, agent, reason)
        self._show_if_unanswered(store, agent)
        self._method.show(store, agent, is_due=reason is not None)
        self._relay_mail_for_the_person(store, agent, aloud=is_active)
        if is_active:
            self._revive_runner(store, agent)
        rest = (agent.resting_until - store.now) / 1000 if agent.limited_since else 0
        return 2 * _SOON if reason else rest if 0 < rest < POLL_INTERVAL else POLL_INTERVAL

    def _open(self) -> Store:
        try:
            return Store(self._path, read_only=True)
        except migrations.OlderFormatError:  # No other process may come to migrate it.
            Store(self._path).close()
            return Store(self._path, read_only=True)

    def _reason(self, store: Store, agent: Agent) -> int | None:
        if not agent.hooked:
            agent.armed = 1  # Running a monitor by hand is arming it.
            return policy.reason_to_wake(store, agent) if self._is_by_hand else None
        return policy.reason_to_wake(store, agent)

    def _listen_for(self, store: Store, agent: Agent | None) -> bool:
        """Moves the listener if the agent is new or has changed, and says whether it did."""
        topic = agent.agent_id if agent else ANY_CHANGE
        if self._listener and topic == self._topic and self._listener.is_in_place():
            return False
        if self._listener:
            self._listener.close()
        self._topic, self._listener = topic, None
        before, self._relayed_before = self._relayed_before, None
        self._relayed = history.last_id(store) if before is None else before
        self._listener = store.signals.listen(topic, self._method.role)
        return True

    def _nudge(self, store: Store, agent: Agent, reason: int) -> None:
        newest = receive.newest_unread(store, agent) or 0
        if not self._backoff.is_exhausted(agent, newest):
            # A script may leave its backlog unread, so it hears of the latest arrival instead.
            about, has_failed = reason if agent.hooked else newest or reason, False
            try:
                is_attempt = self._method.nudge(store, agent, about)
            except methods.NudgeError as error:
                error_log.write(self._path, f"could not wake {agent.name}: {error}")
                is_attempt = has_failed = True
            if is_attempt:
                self._backoff.nudged(agent, newest, store.now, store.tick)
            if agent.hooked and (has_failed or agent.activity == "idle" or is_attempt):
                self._backoff.expect_answer(store.tick, has_failed=has_failed)
        elif agent.hooked and self._backoff.give_up():
            from bus.messages import notify_user

            words = f"{agent.name} did not wake for #{reason}; it is kept for the next prompt"
            error_log.write(self._path, words)
            notify_user.tell(store, words)

    def _show_if_unanswered(self, store: Store, agent: Agent) -> None:
        """Shows senders that nudges have no effect, by a listener, since it cannot write."""
        is_unanswered = self._backoff.is_unanswered(store.tick)
        if is_unanswered and not self._unanswered:
            self._unanswered = store.signals.listen(agent.agent_id, policy.UNANSWERED)
        elif self._unanswered and not is_unanswered:
            self._unanswered.close()
            self._unanswered = None

    def _relay_mail_for_the_person(self, store: Store, agent: Agent, *, aloud: bool) -> None:
        """Announces the agent's mail to the person, which a sandboxed `bus send` cannot do."""
        if ids := store.column(SQL["to_relay"], agent_id=agent.agent_id, after=self._relayed):
            self._relayed = ids[-1]
            if aloud and agent.hooked:
                from bus.messages import notify_user

                notify_user.announce(store, ids[-1])

    def _revive_runner(self, store: Store, agent: Agent) -> None:
        """Starts a runner of watch monitors if the last has died, since no hook runs while idle.

        A monitor that was run by hand does not, or an agent could choose the runner's environment.
        """
        if time.monotonic() < self._runner_checked + RUNNER_INTERVAL:
            return
        self._runner_checked = time.monotonic()
        if agent.hooked and agent.armed and not (self._is_by_hand or upgrades.has_begun()):
            autostart.ensure_runner(store, agent.cwd)

    def _sleep(self, seconds: float) -> bool:
        """Waits for a signal, input or the timeout. Returns False if stdout's reader has gone."""
        poller = select.poll()
        if not stat.S_ISCHR(os.fstat(1).st_mode):  # On macOS a poll of a device returns at once.
            poller.register(1, select.POLLHUP)
        if self._listener:
            poller.register(self._listener, select.POLLIN)
        if self._on_input:
            poller.register(0, select.POLLIN)
        ready = dict(poller.poll(seconds * 1000))
        if self._listener and self._listener.fileno() in ready:
            self._listener.wait(0)
        if self._on_input and 0 in ready:
            return self._on_input()
        return not ready.get(1, 0) & (select.POLLHUP | select.POLLERR)

    def _suspend(self, error: Exception) -> None:
        """Logs the error and stops listening, so that senders are not promised a wake."""
        self._close()
        self._log(for_the_log(error), error)

    def _log(self, words: str, error: Exception | None = None) -> None:
        if words != self._last_error and error:
            error_log.write_error(self._path, "monitor", error)
        elif words != self._last_error:
            error_log.write(self._path, f"monitor: {words}")
        self._last_error = words

    def _close(self) -> None:
        for resource in (self._presence, self._listener, self._unanswered, self._store):
            if resource:
                resource.close()
        self._presence = self._listener = self._unanswered = self._store = None
        self._backoff = Backoff(sees_turns=self._method.role == "mod")


def main(role: str, agent_id: str | None = None) -> None:
    """The entry point for the plugin's monitor and mod, and for `detach`."""
    method = methods.BY_ROLE[role]()
    if agent_id:
        return _for_agent(method, agent_id)
    # The mod's child is told nothing of its session, but the host is its parent.
    session = None if role == "mod" else hosts.session_here()
    pid = session.pid if session else os.getppid()
    stamp = processes.stamp(pid)

    def find_agent(store: Store) -> Agent | None:
        # By pid first: /clear and /resume change the session under a running monitor.
        agent = sessions.of_process(store, pid)
        return agent or (sessions.running(store, session) if session else None)

    def is_wanted() -> bool:
        return processes.is_running(pid, stamp) is not False

    return Monitor(method, find_agent, is_wanted, host_pid=pid).run()


def _for_agent(method: methods.WakeMethod, agent_id: str) -> None:
    has_exited = False

    def find_agent(store: Store) -> Agent | None:
        nonlocal has_exited
        agent = registry.find(store, agent_id)
        has_exited = not (agent and registry.is_running(agent))
        return None if has_exited else agent

    def is_wanted() -> bool:
        return not has_exited and migrations.exists(locate())

    Monitor(method, find_agent, is_wanted, is_by_hand=method.role == "monitor").run()


def detach(role: str, agent: Agent) -> None:
    """Starts a monitor for a host that has no way to run one. It ends when the agent does."""
    processes.detach(processes.calling("bus.wake.monitor:main", role, agent.agent_id))
