"""One module for each `watch.type`. Each loads its own libraries only when a monitor uses it."""

import threading

from bus.watch import schema
from bus.watch.catalog import Declared
from bus.watch.sources.base import Source


def make(monitor: Declared, database: str, stopped: threading.Event) -> Source:
    assert monitor.front
    watch, root = monitor.front.watch, monitor.root
    match watch:
        case schema.FileFingerprint():
            from bus.watch.sources.files import Files

            return Files(watch, root, database, stopped)
        case schema.ApiPoll():
            from bus.watch.sources.api import Api

            return Api(watch)
        case schema.CommandPoll():
            from bus.watch.sources.command import Command

            return Command(watch, root, stopped)
        case schema.Schedule():
            from bus.watch.sources.schedule import Schedule

            return Schedule(watch)
        case schema.IncomingChanges():
            from bus.watch.sources.incoming import Incoming

            return Incoming(watch, root)
