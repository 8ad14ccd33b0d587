"""Records which watch monitors the user has approved, where no sandbox can write."""

import hashlib
import os
from pathlib import Path

from bus import hosts, sessions, settings, text
from bus.errors import BusError, RefusedError
from bus.store.database import Store
from bus.system import processes
from bus.watch.monitors.definition import Definition, printable


def _approval(monitor: Definition) -> Path:
    """Returns the approval's file. Each monitor has its own, so that no two writers share one."""
    name = hashlib.sha256(monitor.place.encode()).hexdigest()[:32]
    return Path(settings.folder(), "trusted", name)


def _entry(monitor: Definition) -> bytes:
    return f"{monitor.digest} {monitor.place}\n".encode()


def is_approved(monitor: Definition) -> bool:
    try:
        return monitor.is_users or _approval(monitor).read_bytes() == _entry(monitor)
    except OSError:
        return False


def what_changed(monitor: Definition) -> str | None:
    """Says which files changed since the approval. It goes by their times, so it is a hint."""
    try:
        approved_at = _approval(monitor).stat().st_ctime_ns
    except OSError:
        return None
    newer = [path for path, stamp in monitor.stamps if stamp and stamp.changed_at >= approved_at]
    files = [path for path in newer if path.is_file()] or newer  # A folder, if it lost one.
    names = ", ".join(printable(os.path.relpath(path, monitor.root)) for path in files[:3])
    names = names or " or ".join(monitor.shown_links[:3])
    return f"{text.line(names, 300) or 'a script or a link'} changed since it was approved"


def require_user(store: Store, what: str) -> None:
    """Refuses an agent. Checks parent processes too, since the host's variables can be unset."""
    if hosts.session_here() or any(sessions.of_process(store, p) for p in processes.ancestors()):
        raise RefusedError(
            f"an agent's session cannot do this; ask your user to run `bus watch {what}` in a "
            "terminal of their own"
        )


def approve(monitor: Definition) -> None:
    """Approves the content that was loaded, whatever the file holds by now."""
    path = _approval(monitor)
    try:
        os.makedirs(path.parent, 0o700, exist_ok=True)
        path.write_bytes(_entry(monitor))
    except OSError as error:
        raise BusError(f"cannot write {path} ({error.strerror}); check its folder") from None


def revoke(monitor: Definition) -> None:
    _approval(monitor).unlink(missing_ok=True)
