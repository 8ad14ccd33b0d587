"""`bus doctor`: checks each step from send to wake, and names the fix for each that fails."""

import os
import re
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator

import apsw

from bus import hosts, install, settings, text
from bus.agents import registry
from bus.agents.model import Agent
from bus.config_files import findings
from bus.config_files.findings import Finding
from bus.errors import BusError
from bus.install import command
from bus.messages import delivery, receive, recovery
from bus.messages.model import MAX_BODY
from bus.store import error_log, migrations
from bus.store.database import Store, locate
from bus.system import tmux_objects
from bus.wake import budget, policy
from bus.watch.monitors import Monitors

_LARGEST_CHECKED = 64 << 20  # Bytes. Reading every page of a larger file would take too long.


def examine(*more: Callable[[], Iterable[Finding]]) -> list[Finding]:
    found: list[Finding] = []
    of_hosts = [installer.examine for installer in install.present()] or [_no_host]
    of_processes = _sessions, _watch_monitors
    checks = _database, _settings, *of_hosts, command.examine, _tmux, *of_processes, *more, _errors
    for check in checks:
        try:
            found += check()
        except (BusError, OSError, apsw.Error) as error:
            failure = findings.of_error(error)
            found += [failure] if failure not in found else []
    return found


def _database() -> Iterator[Finding]:
    with Store(timeout=5) as store:
        with store.write():
            store.connection.pragma("user_version", migrations.current())  # A real commit.
        can_notify = _can_notify(store)
        is_small = os.path.getsize(store.path) < _LARGEST_CHECKED
        damage = store.connection.pragma("quick_check", 1) if is_small else "ok"
    if damage != "ok":
        yield findings.fail(
            f"{store.path} is damaged: {damage}", "run `bus restore FILE`, or move it away"
        )
    elif problem := _reason_for_no_room(store.path):
        words = f"the disk that holds {store.path} has no room for mail ({problem})"
        yield findings.fail(words, "free some space, or move BUS_DB")
    else:
        versions = f"format {migrations.current()}, SQLite {apsw.sqlite_lib_version()}"
        yield findings.ok(f"{store.path} takes a commit ({versions})")
    if can_notify:
        yield findings.ok("a commit notifies listeners")
    else:
        yield findings.fail("nothing can be notified", "put BUS_DB on a local disk that has FIFOs")
    if stat.S_IMODE(os.stat(store.path).st_mode) & 0o077:
        yield findings.warn("other users can open the database", f"run `chmod 600 {store.path}*`")


def _reason_for_no_room(database: str) -> str | None:
    """Tries a write as large as the largest message. A small commit can fit on a full disk."""
    folder, name = os.path.split(database)
    try:
        with tempfile.TemporaryFile(dir=folder, prefix=name) as scratch:
            scratch.write(os.urandom(2 * MAX_BODY))  # Random, or the disk might compress it.
            scratch.flush()
    except OSError as error:
        return error.strerror
    return None


def _can_notify(store: Store) -> bool:
    try:
        with store.signals.listen("doctor") as listener:
            with store.write():
                store.notify("doctor")
            return listener.wait(1)
    except OSError:  # As on a Windows drive under WSL.
        return False
    finally:
        store.signals.forget("doctor")


def _settings() -> Iterator[Finding]:
    notify = settings.load().notify
    if notify and not shutil.which(notify[0]):
        yield findings.fail(
            f"the notify command {notify[0]} is not found", f"edit {settings.path()}"
        )


def _no_host() -> Iterator[Finding]:
    yield findings.warn("no agent host was found", "install one, then run `bus install`")


def _tmux() -> Iterator[Finding]:
    if not shutil.which("tmux"):
        yield findings.warn("tmux is not on PATH", "install it if you want `bus delegate`")
        return
    version = " ".join(tmux_objects.Server().cmd("-V").stdout)
    if re.match(r"tmux ([0-2]\.|3\.[0-2](?!\d))", version):
        words = f"{version} cannot show you mail in its status line"
        yield findings.warn(words, "upgrade it to 3.3 or later")


def _sessions() -> Iterator[Finding]:
    with Store(timeout=5) as store, store.write():
        recovery.recover(store, everyone=True)
        found = [_session(store, agent) for agent in registry.listed(store) if agent.is_session]
        for agent in recovery.awaited_but_exited(store):
            waiting = text.count(receive.count_awaited(store, agent), "request")
            fix = f"run `bus resume {agent.name}`, or withdraw them with `bus cancel`"
            found.append(findings.warn(f"{agent.name} has exited, with {waiting} waiting", fix))
    yield from found


def _session(store: Store, agent: Agent) -> Finding:
    who = f"{agent.name} ({registry.unread(store, agent.agent_id):,} unread)"
    if agent.awaits_brief:
        return findings.ok(f"{who} is starting")
    if not agent.hooked:
        return findings.warn(
            f"{who} has run no hook", "run `bus install`, and restart that session"
        )
    if not (method := registry.wake_method(store, agent)):
        fix = hosts.get(agent.host).wake_fix
        return findings.warn(f"{who} gets mail during turns, but nothing can wake it", fix)
    if pause := budget.pause(agent, store.now):
        return findings.warn(f"{who}: {pause}", f"wait, or raise [budget] in {settings.path()}")
    if reason := policy.reason_not_to_wake(store, agent, delivery.ANSWER):
        return findings.warn(f"{who} will not wake: {reason}", "see to that session")
    if not agent.armed:
        arming = hosts.get(agent.host).arm_command
        return findings.ok(f"{who} wakes only for answers; {arming} arms it")
    return findings.ok(f"{who} wakes through its {method}")


def _watch_monitors() -> Iterator[Finding]:
    with Store(timeout=5) as store:
        listed = Monitors(store).listed()
    for each in listed:
        words = f"monitor {each.id} is {each.state}"
        if each.fix:
            cause = f": {text.line(each.problem, 300)}" if each.problem else ""
            yield findings.warn(words + cause, each.fix)
        else:
            yield findings.ok(words if each.state == "running" else f"{words} for an agent's turn")


def _errors() -> Iterator[Finding]:
    log = locate() + "-errors.log"
    if entries := error_log.read(locate()):
        latest = " | ".join(text.line(entry, 300) for entry in entries[-3:])
        words = f"{text.count(len(entries), 'logged error')}, lately: {latest}"
        yield findings.warn(words, f"once they are dealt with, delete {log}")
