"""What differs between agent hosts: one module of facts for each, and one table in `hooks/`."""

from __future__ import annotations

import os

from bus.errors import UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.hosts.base import Host
    from bus.mail.model import Session

MARKERS = {"claude": "CLAUDE_CODE_SESSION_ID"}
"""Each host's module, and a variable that the host sets for the commands that it runs."""


def get(name: str | None) -> Host:
    if name not in MARKERS:
        raise UsageError(f"unknown host {name!r}; use one of {', '.join(MARKERS)}")
    host: Host = __import__(f"bus.hosts.{name}", fromlist=["HOST"]).HOST
    return host


def session_here() -> Session | None:
    """The host session that is running this command, if any."""
    inside = (get(name) for name, marker in MARKERS.items() if os.environ.get(marker))
    return next((host.session(os.environ[MARKERS[host.name]]) for host in inside), None)
