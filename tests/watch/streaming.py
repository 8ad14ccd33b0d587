"""Starts, stops and awaits the stream `w`."""

import threading
from contextlib import contextmanager

from bus.watch.autostart import STREAM_TOPIC
from bus.watch.streams import Streams
from tests.support.home import wait_until


def add(home, *command, me=None, name="w", **options):
    with home.api(me) as bus:
        return Streams(bus.store, bus.me).add(name, list(command), **options)


def follow(home, *command, me=None, name="w", **options):
    """In this process, which spares starting a watcher."""
    with home.api(me) as bus:
        return Streams(bus.store, bus.me).follow(name, list(command), **options)


def stop(home, name="w", me=None):
    with home.api(me) as bus:
        return Streams(bus.store, bus.me).stop(name)


@contextmanager
def following(home, *command, me=None, **options):
    home.register()  # Makes the database.
    earlier = len(home.sql("SELECT * FROM streams"))
    thread = threading.Thread(target=lambda: follow(home, *command, me=me, **options), daemon=True)
    thread.start()
    wait_until(lambda: len(home.sql("SELECT * FROM streams")) > earlier, "the stream to begin")
    try:
        yield
    finally:
        home.sql("UPDATE streams SET stopped_by = 'human'")
        ring(home)
        thread.join(30)


def ring(home):
    """Spares the wait for each watcher's next look."""
    with home.api() as bus:
        bus.store.signals.listeners(STREAM_TOPIC, notify=True)


def until_the_end(watching):
    watching.wait_for("has ended", "watch:w")
    return watching.mail("watch:w")
