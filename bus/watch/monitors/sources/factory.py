"""Makes the source for a watch monitor's `watch.type`."""

import threading

from bus.watch.monitors.definition import Definition
from bus.watch.monitors.sources.base import Source
from bus.watch.monitors.sources.command import Command
from bus.watch.monitors.sources.files import Files
from bus.watch.monitors.sources.git_branch import Incoming
from bus.watch.monitors.sources.schedule import Schedule


def make(monitor: Definition, database: str, stopped: threading.Event) -> Source:
    assert monitor.front
    watch, root = monitor.front.watch, monitor.root
    match watch.type:
        case "file-fingerprint":
            return Files(watch, root, dict(monitor.links), database, stopped)
        case "api-poll":
            from bus.watch.monitors.sources.api import Api  # httpx is slow to load.

            return Api(watch)
        case "command-poll":
            return Command(watch, root, stopped)
        case "schedule":
            return Schedule(watch)
        case "incoming-changes":
            return Incoming(watch, root, stopped)
