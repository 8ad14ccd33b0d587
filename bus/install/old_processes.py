"""Migrates a database that processes of 0.1.0 are using, and replaces or reports those.

Unlike later ones, they cannot start again by themselves: a migration makes each fail or stall.
"""

from collections.abc import Iterator

from bus import trust
from bus.agents import registry, remote
from bus.agents.model import HUMAN, SYSTEM
from bus.config_files import findings
from bus.config_files.findings import Finding
from bus.messages import delivery, storage
from bus.store import migrations
from bus.store.database import Store, queries
from bus.store.signals import Signals
from bus.watch import autostart, running_streams

SQL = queries(__file__)

_STREAM_KEY = "stream of 0.1.0 "
_LINK = findings.fail(
    "the link was started by bus 0.1.0, and carries no mail since the upgrade",
    "end `bus link run` if it still runs, and start it again; until then, mail waits",
)
_RUNNER = findings.fail(
    "the runner of watch monitors was started by bus 0.1.0, and sends no mail since the upgrade",
    "run `bus watch restart`, or let a session end a turn; until then, changes wait",
)


def examine(store: Store) -> Iterator[Finding]:
    """Names the link and the runner while they run, and a stream until its owner has been told."""
    for finding, topic in ((_LINK, remote.TOPIC), (_RUNNER, autostart.RUNNER_TOPIC)):
        if store.signals.listeners_of_0_1_0(topic):
            yield finding
    for owner, words in store.rows(SQL["unread"], sender=SYSTEM, key=_STREAM_KEY):
        cause, _, fix = words.partition("; ")
        yield findings.warn(f"for {owner}: {cause}", fix)


def is_expected(logged: str) -> bool:
    """Tells whether an error is only that of a process that the migration has ended.

    A hook is a new process each time, so its error shows an installation that is still on 0.1.0.
    """
    return "(this one reads 1)" in logged and " hook: " not in logged


def main(database: str) -> None:
    """Migrates the database. It lists the old processes first, since some end just after."""
    signals = Signals(database)
    topics = autostart.STREAM_TOPIC, remote.TOPIC, autostart.RUNNER_TOPIC
    streams, link, runner = map(signals.listeners_of_0_1_0, topics)
    signals.close()
    if not migrations.migrate_file(database):
        return
    with Store(database) as store:
        with store.write():
            _end_streams(store, {name.partition(".")[0] for name in streams})
            if link:
                storage.send_notice(store, HUMAN, f"{_LINK.words}; {_LINK.fix}")
        if not (runner or _is_runner_missing(store)):
            return
        # As with `bus watch restart`, an agent's command must not choose the runner's environment.
        if trust.is_in_a_session(store):
            with store.write():
                storage.send_notice(store, HUMAN, f"{_RUNNER.words}; {_RUNNER.fix}")
        else:
            autostart.start_runner(store, autostart.SUCCESSOR)


def _is_runner_missing(store: Store) -> bool:
    """Whether a runner is needed and none runs. That of 0.1.0 may end when its files change."""
    sessions = (a for a in registry.listed(store) if a.is_session and registry.is_running(a))
    is_needed = any(autostart.is_runner_needed(store, session.cwd) for session in sessions)
    return is_needed and not store.signals.listeners(autostart.RUNNER_TOPIC)


def _end_streams(store: Store, ids: set[str]) -> None:
    """Removes these streams' records, so that each watcher ends its command."""
    for stream in running_streams.listed(store):
        if str(stream.id) in ids:
            running_streams.finish(store, stream, running_streams.OUTDATED)
            words = (
                f"the watch {stream.name} was started by bus 0.1.0, and the upgrade has ended it; "
                "run its `bus watch add` or `bus watch pipe` again"
            )
            is_told = stream.owner in stream.recipients.split("\n")
            lane = delivery.QUIET if is_told else delivery.HIGH
            storage.send_notice(
                store, stream.owner, words, lane=lane, once=f"{_STREAM_KEY}{stream.id}"
            )
