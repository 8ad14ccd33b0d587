"""One module for each `watch.type`. Each loads its own libraries only when a monitor uses it."""

import threading

from bus.watch.monitors.definition import Declared
from bus.watch.monitors.sources.base import Source


def make(monitor: Declared, database: str, stopped: threading.Event) -> Source:
    assert monitor.front
    watch, root = monitor.front.watch, monitor.root
    match watch.type:
        case "file-fingerprint":
            from bus.watch.monitors.sources.files import Files

            return Files(watch, root, dict(monitor.links), database, stopped)
        case "api-poll":
            from bus.watch.monitors.sources.api import Api

            return Api(watch)
        case "command-poll":
            from bus.watch.monitors.sources.command import Command

            return Command(watch, root, stopped)
        case "schedule":
            from bus.watch.monitors.sources.schedule import Schedule

            return Schedule(watch)
        case "incoming-changes":
            from bus.watch.monitors.sources.git_branch import Incoming

            return Incoming(watch, root, stopped)
