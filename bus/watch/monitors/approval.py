"""Which watch monitors the user has approved."""

import os

from bus import text, trust
from bus.watch.monitors.definition import Definition, printable


def is_approved(monitor: Definition) -> bool:
    return monitor.is_users or trust.is_approved(monitor.place, monitor.digest)


def what_changed(monitor: Definition) -> str | None:
    """Says which files changed since the approval. It goes by their times, so it is a hint."""
    try:
        approved_at = trust.file_of(monitor.place).stat().st_ctime_ns
    except OSError:
        return None
    newer = [path for path, stamp in monitor.stamps if stamp and stamp.changed_at >= approved_at]
    files = [path for path in newer if path.is_file()] or newer  # A folder, if it lost one.
    names = ", ".join(printable(os.path.relpath(path, monitor.root)) for path in files[:3])
    names = names or " or ".join(monitor.shown_links[:3])
    return f"{text.line(names, 300) or 'a script or a link'} changed since it was approved"
