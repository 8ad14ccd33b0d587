"""The one background process that runs declared monitors, for as long as an agent is there."""

import hashlib
import os
import signal
import sys
import time
from contextlib import suppress

from filelock import FileLock, Timeout

from bus import hosts, text
from bus.drain import watching
from bus.errors import BusError, StoreError
from bus.mail import agents, places, settle
from bus.mail.model import HUMAN, SYSTEM, Agent
from bus.store import errorlog, formats
from bus.store.database import Store
from bus.store.signals import ANY_CHANGE
from bus.watch import letters, streams, trust
from bus.watch.catalog import Catalog, Declared, printable
from bus.watch.worker import Worker

SUCCESSOR = "successor"
"""The role of a new runner that the present one should make way for."""

_LOOK = 4.0  # Seconds between looks at the monitor files, and for agents that crashed.
_BREATH = 0.25  # Every commit rings this process, so a busy bus must not keep it busy.
_HANDOVER = 10.0


class Runner:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._catalogs: dict[str, Catalog] = {}
        self._workers: dict[str, Worker] = {}
        self._kin: dict[tuple[str, str], bool] = {}
        self._told: dict[str, tuple[str, list[str]]] = {}

    def run(self) -> None:
        store = self._store
        with store.write():
            store.run("watch_monitors.prune", cutoff=store.now - 12 * settle.KEEP)
        try:
            while self._serve():
                # A session that started just now saw the listener, and so started no runner.
                if not self._roots(self._present()):
                    return
        finally:
            for worker in self._workers.values():
                worker.stop()
            deadline = time.monotonic() + 3  # Time to end the commands that are running.
            for worker in self._workers.values():
                worker.join(max(0, deadline - time.monotonic()))

    def _serve(self) -> bool:
        """True once nothing is left to watch; False if this runner must go regardless."""
        signals = self._store.signals
        with (
            signals.listen(watching.RUNNER_TOPIC, "runner") as presence,
            signals.listen(ANY_CHANGE, "runner") as bell,
        ):
            while not self._store.is_replaced() and presence.is_in_place():
                if presence.wait(0) and has_listener(self._store, SUCCESSOR):
                    break
                try:
                    if not self._look():
                        return True
                except StoreError as error:  # A full disk passes, and idle agents start no runner.
                    errorlog.write(self._store.path, f"monitor runner: {error}")
                if bell.wait(_LOOK):
                    time.sleep(_BREATH)
        return False

    def _present(self) -> list[Agent]:
        """A mailbox with no process would take the events that the next session should get."""
        listed = agents.listed(self._store)
        return [a for a in listed if (a.is_session or a.pid) and streams.is_present(a)]

    def _roots(self, present: list[Agent]) -> dict[str, list[Agent]]:
        """Each folder that declares monitors, and the agents that work under it."""
        roots: dict[str, list[Agent]] = {}
        for agent in present:
            if agent.cwd and (root := watching.project_root(agent.cwd)):
                roots.setdefault(root, []).append(agent)
        if present and (home := watching.user_root()):
            roots[home] = present
        return roots

    def _look(self) -> bool:
        """Brings the workers in step with the files and the agents. False if there are none."""
        if watching.lost_streams(self._store):
            with self._store.write():
                streams.settle(self._store)
        present = self._present()
        roots = self._roots(present)
        self._catalogs = {root: self._catalogs.get(root) or Catalog(root) for root in roots}
        declared = {root: catalog.monitors() for root, catalog in self._catalogs.items()}
        ready = [m for each in declared.values() for m in each if m.front and trust.is_approved(m)]
        for root, monitors in declared.items():
            idle = [each for each in monitors if not self._is_served(each, ready, roots[root][0])]
            self._tell(root, idle, roots[root])
        wanted = {monitor.place: monitor for monitor in ready}
        for place, worker in self._workers.items():
            if wanted.get(place) != worker.monitor:
                worker.stop()
        for place, monitor in wanted.items():
            audience = self._audience(monitor, ready, roots, present)
            last = self._workers.get(place)
            if last and not last.stopped.is_set():
                last.address(audience)
            else:
                worker = self._workers[place] = Worker(self._store.path, monitor, last)
                worker.address(audience)
                worker.start()
        return bool(roots)

    def _audience(
        self,
        monitor: Declared,
        ready: list[Declared],
        roots: dict[str, list[Agent]],
        present: list[Agent],
    ) -> list[str]:
        """Agents in other worktrees and clones too, unless theirs runs a monitor of this id."""
        own = roots[monitor.root]
        twins = [each for each in ready if each.id == monitor.id and not each.is_users]
        served = [*own, *(agent for twin in twins for agent in roots[twin.root])]
        others = [a for a in present if a not in served and self._is_kin(a, monitor.root)]
        return [agent.agent_id for agent in own + others]

    def _is_kin(self, agent: Agent, root: str) -> bool:
        if (pair := (agent.agent_id + (agent.cwd or ""), root)) not in self._kin:
            self._kin[pair] = bool(places.in_project([agent], root))
        return self._kin[pair]

    def _is_served(self, monitor: Declared, ready: list[Declared], agent: Agent) -> bool:
        """It runs, or the same file does in another worktree, whose events this agent gets."""
        return any(
            each is monitor or (each.digest == monitor.digest and self._is_kin(agent, each.root))
            for each in ready
            if each.id == monitor.id
        )

    def _tell(self, root: str, idle: list[Declared], audience: list[Agent]) -> None:
        """Says once why monitors do not run, and takes that back if unread when they do."""
        reasons = [f"{printable(str(m.path))}: {m.problem or 'is not approved'}" for m in idle]
        mark = _hash([reasons, [monitor.digest for monitor in idle]])
        told = mark, [agent.agent_id for agent in audience]
        if self._told.get(root) == told:
            return
        more = [f"and {len(idle) - 10} more"] if len(idle) > 10 else []
        body = "These monitors are not running:\n" + letters.observed(reasons[:10] + more)
        if is_asking := any(monitor.front for monitor in idle):
            body += "\nOnly the user can approve them: `bus watch trust`, in their own terminal."
        subject, latest = f"{text.count(len(idle), 'monitor')} not running", _hash(root)
        with self._store.write() as store:
            for agent in (*audience, agents.get(store, HUMAN)):
                is_human = agent.agent_id == HUMAN
                if is_asking if is_human else idle:
                    urgency = "low" if is_human else "quiet"  # Nothing unapproved wakes an agent.
                    letter = subject, body, urgency
                    letters.send(store, SYSTEM, agent, *letter, latest=latest, once=mark)
                else:
                    letters.withdraw(store, SYSTEM, agent, latest)
        self._told[root] = told


def _hash(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()


def has_listener(store: Store, role: str) -> bool:
    names = store.signals.listeners(watching.RUNNER_TOPIC)
    return any(name.startswith(role + ".") for name in names)


def _forget_the_session() -> None:
    """The runner serves every session, so its commands must not pass for the one that began it."""
    own = [name for host in hosts.MARKERS for name in hosts.get(host).session_variables]
    for name in (*own, *hosts.MARKERS.values(), "BUS_AGENT_ID", "BUS_CHILD", "TMUX_PANE"):
        os.environ.pop(name, None)


def _take_turn(store: Store, lock: FileLock, role: str) -> None:
    """Raises Timeout if another runner is at work, and stays."""
    if role != SUCCESSOR:
        lock.acquire(timeout=0 if has_listener(store, "runner") else _HANDOVER)
        return
    with store.signals.listen(watching.RUNNER_TOPIC, SUCCESSOR):
        for topic in (watching.RUNNER_TOPIC, ANY_CHANGE):
            store.signals.listeners(topic, ring=True)
        lock.acquire(timeout=_HANDOVER)


def main(database: str, role: str) -> None:
    _forget_the_session()
    os.environ["BUS_DB"] = database
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    lock = FileLock(database + "-watch.lock", mode=0o600)
    try:
        if formats.exists(database):
            with Store(database) as store, suppress(Timeout):
                _take_turn(store, lock, role)
                Runner(store).run()
    except Exception as error:
        words = str(error) if isinstance(error, BusError) else repr(error)
        errorlog.write(database, f"monitor runner: {words}")
    finally:
        os._exit(0)  # The lock goes with the process, and so with its last worker.
