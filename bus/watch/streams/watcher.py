"""The process that follows one stream and mails what it sees."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import asdict

from bus import text
from bus.agents import registry
from bus.errors import BusError
from bus.messages import delivery, storage
from bus.store import error_log, migrations
from bus.store.database import Store, queries
from bus.system import interrupts, processes, upgrades
from bus.system.groups import Guard
from bus.watch import event_mail, running_streams
from bus.watch.autostart import STREAM_TOPIC
from bus.watch.running_streams import Ending
from bus.watch.streams import batches, feeds, records
from bus.watch.streams.patterns import Pattern

SQL = queries(__file__)

_POLL_INTERVAL = 2.0  # Seconds. A recipient can die without a notification.


def _feed_for(request: records.Request) -> feeds.Feed:
    if request.ws:
        from bus.watch.streams.sockets import Socket  # websockets is slow to load.

        return Socket(request.ws, request.subprotocols or [])
    if request.command:
        # Many programs log to stderr, and a pattern keeps out the chatter of the others.
        return feeds.Command(request.command, with_stderr=bool(request.match))
    return feeds.Feed()


class Watcher:
    def __init__(self, store: Store, request: records.Request) -> None:
        self._store, self._request, self._feed = store, request, _feed_for(request)
        self._pattern = Pattern(request.match) if request.match else None
        self._allowance = batches.Allowance(time.monotonic())
        self._ending: Ending | None = None
        self._lock = threading.Lock()  # Over the next two, which the feed's threads fill.
        self._batch: batches.Batch | None = None
        self._due = 0.0
        self._is_closed = False
        self._upgrade = upgrades.Upgrade(__name__, self._log)

    def start(self) -> running_streams.Stream:
        self._feed.connect()
        try:
            with self._store.write() as store:
                self._stream = records.register(store, self._request, self._feed.label)
                self._listener = store.signals.listen(STREAM_TOPIC, str(self._stream.id))
                self._feed.start()
                store.notify(STREAM_TOPIC)
        except BusError:
            self._feed.close()
            raise
        self._guard = Guard(self._calling("report_killed"))
        return self._stream

    def _calling(self, report: str) -> list[str]:
        function = f"bus.watch.streams.records:{report}"
        return processes.calling(function, self._store.path, str(self._stream.id))

    def run(self) -> Ending:
        """Returns once the stream has ended and its last message is stored."""

        def handle(number: int) -> None:
            self._end(Ending(words=f"its watcher was killed by {signal.Signals(number).name}"))

        with interrupts.handled(handle, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            return self._run()

    def _run(self) -> Ending:
        threading.Thread(target=self._follow, daemon=True).start()
        timeout = self._request.timeout
        deadline = float("inf") if timeout is None else time.monotonic() + timeout / 1000
        while not self._ending:
            wake_at = min(deadline, self._due) if self._batch else deadline
            self._listener.wait(
                min(wake_at - time.monotonic(), self._upgrade.shorten(_POLL_INTERVAL))
            )
            try:
                if self._batch and time.monotonic() >= self._due:
                    self._mail()
                self._check_for_end()
                if self._upgrade.is_news():
                    self._tell_of_upgrade()
            except Exception as error:  # During an upgrade, a module may be missing.
                if isinstance(error, migrations.NewerFormatError) and self._upgrade.is_complete():
                    self._end(running_streams.OUTDATED)
                else:
                    self._log_error(error)
            if timeout is not None and time.monotonic() >= deadline:
                self._end(Ending(words=f"its timeout of {text.span(timeout)} passed"))
        self._feed.close()
        is_outdated = self._ending is running_streams.OUTDATED
        if self._feed.matching.locked():
            words = f"{self._ending.words}, before --match had reached its last events"
            self._ending = self._ending.but(words=words)
        if is_outdated:
            subprocess.run(self._calling("report_outdated"), stdin=subprocess.DEVNULL, check=False)
        elif migrations.exists(self._store.path):
            self._mail(self._ending)
        self._guard.dismiss()
        with self._lock:
            self._listener.close()
            self._is_closed = True
        return self._ending

    def _log(self, words: str) -> None:
        error_log.write(self._store.path, f"watch {self._stream.name}: {self._feed.redact(words)}")

    def _log_error(self, error: Exception) -> None:
        where = f"watch {self._stream.name}"
        error_log.write_error(self._store.path, where, error, self._feed.redact)

    def _tell_of_upgrade(self) -> None:
        """A watcher cannot start again, since that would start its command again."""
        name = self._stream.name
        words = (
            f"bus was upgraded. The watch {name} goes on with the old code, until you run "
            f"`bus watch stop {name}` and add it again."
        )
        with self._store.write() as store:
            storage.send_notice(store, self._stream.owner, words, lane=delivery.QUIET)

    def _end(self, ending: Ending) -> None:
        """Ends the stream, keeping the first reason. Safe from any thread or a signal handler."""
        if not self._ending:
            self._ending = ending
            self._wake()

    def _wake(self) -> None:
        with suppress(BlockingIOError):
            if not self._is_closed:
                os.write(self._listener.fileno(), b"!")

    def _follow(self) -> None:
        try:
            ending = self._feed.follow(self._take)
        except Exception as error:
            self._log_error(error)
            ending = Ending(words=f"its watcher failed: {error!r}")
        self._end(ending.but(words=self._feed.redact(ending.words)))

    def _take(self, events: list[str]) -> None:
        if not self._pattern:
            self._hold(events)
            return
        with self._feed.matching:
            for event in events:  # Each may take a while.
                if not self._is_closed and (kept := self._pattern.sift(event)):
                    self._hold([kept])

    def _hold(self, events: list[str]) -> None:
        if not events:
            return
        with self._lock:
            if not self._batch:
                now = time.monotonic()
                is_flood = self._allowance.is_spent(now)
                room = batches.FLOOD_ROOM if is_flood else batches.ROOM
                self._due = now + (batches.FLOOD_WINDOW if is_flood else batches.WINDOW)
                self._batch = batches.Batch(room, self._feed.redact)
                self._wake()
            self._batch.add(events)

    def _check_for_end(self) -> None:
        store = self._store
        stream = None
        if migrations.exists(store.path):  # Reading would make the database again.
            with store.read():
                stream = running_streams.find(store, self._stream.id)
        if stream is None or stream.pid != os.getpid():
            self._end(Ending(words="the database no longer has its record; add it again"))
        elif stream.stopped_by:
            stopper = registry.find(store, stream.stopped_by)
            self._end(Ending(words=f"{stopper.name if stopper else 'somebody'} stopped it"))
        elif not any(map(registry.is_running, running_streams.recipients(store, stream))):
            self._end(Ending(words="its recipient exited", is_quiet=True))

    def _mail(self, ending: Ending | None = None) -> None:
        if not ending and not migrations.exists(self._store.path):
            return
        with self._lock:
            batch, self._batch = self._batch, None
        try:
            with self._store.write() as store:
                stream = running_streams.find(store, self._stream.id)
                if batch:
                    self._put(batch, is_last=bool(ending))
                if ending and stream and stream.pid == os.getpid():
                    running_streams.finish(store, stream, ending, self._request.origin)
                elif ending and store.generation:
                    running_streams.tell_of_ending(
                        store, self._stream, ending, self._request.origin
                    )
        except Exception:
            # The mailbox or disk may be full, so the batch keeps collecting until there is room.
            with self._lock:
                if batch and self._batch:
                    batch.absorb(self._batch)
                self._batch, self._due = batch, time.monotonic() + _POLL_INTERVAL
            raise

    def _put(self, batch: batches.Batch, *, is_last: bool) -> None:
        store, stream, body = self._store, self._stream, batch.body()
        everyone = running_streams.recipients(store, stream)
        for recipient in list(filter(registry.is_running, everyone)) or everyone:
            event_mail.send(
                store,
                stream.sender,
                recipient,
                batch.subject,
                body,
                stream.urgency,
                origin=self._request.origin,
            )
            if not is_last:
                storage.check_room(store, recipient)
        store.run(SQL["count_events"], id=stream.id, events=batch.events)
        self._allowance.spend(len(body), time.monotonic())


def detach(store: Store, request: records.Request) -> running_streams.Stream:
    """Starts a watcher with this process's rights, folder and environment."""
    process = subprocess.Popen(
        processes.calling("bus.watch.streams.watcher:main", store.path),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    assert process.stdin and process.stdout
    threading.Thread(target=process.wait, daemon=True).start()  # Reaps it, in a caller that lasts.
    with suppress(BrokenPipeError), process.stdin:
        process.stdin.write(json.dumps(asdict(request)).encode())
    with process.stdout:
        first_line = process.stdout.readline()
    answer = json.loads(first_line or '{"error": "the watcher did not start; run `bus doctor`"}')
    if "error" in answer:
        kinds = {kind.__name__: kind for kind in BusError.__subclasses__()}
        raise kinds.get(answer.get("kind"), BusError)(answer["error"])
    return running_streams.Stream(**answer)


def main(database: str) -> None:
    request = records.Request(**json.load(sys.stdin))
    try:
        watcher = Watcher(Store(database), request)
        stream = watcher.start()
    except BusError as error:
        print(json.dumps({"error": str(error), "kind": type(error).__name__}), flush=True)
        return
    with suppress(BrokenPipeError):
        print(json.dumps(vars(stream)), flush=True)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    try:
        watcher.run()
    finally:
        os._exit(0)  # A library's thread may still be blocked on its socket.
