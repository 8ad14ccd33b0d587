"""Counts what a relay has noted in its session's journal."""

import os
from typing import Any

from bus.hosts import journal
from bus.hosts.launching import Launching
from bus.hosts.meter import Meter, Usage


class JournalMeter(Meter):
    """Reads a journal whole when it changes. It is small, and a cut would spoil an offset."""

    def __init__(self, host: str) -> None:
        super().__init__()
        self._host = host
        self._stamps: dict[str, tuple[int, int] | None] = {}
        self._notes: dict[str, list[dict[str, Any]]] = {}

    def read(self, session_id: str | None) -> Usage:
        if session_id:
            self._stamps.setdefault(journal.path_of(self._host, session_id), None)
        for path, before in self._stamps.items():
            if (stamp := _stamp(path)) not in (None, before):
                self._stamps[path], self._notes[path] = stamp, journal.read(path)
        notes = [note for each in self._notes.values() for note in each]
        sums = journal.spent(notes)
        denials = (note for note in notes if note["type"] == "denied")
        tokens, cost = int(sums.get("tokens", 0)), sums.get("cost_usd")
        return Usage(
            tokens=tokens,
            # A model with no price costs 0, which is no figure to hold a cap to.
            cost_usd=cost if cost or not tokens else None,
            denied=[call for note in denials for call in note.get("calls", ())],
        )


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size


class RelayedLaunching(Launching):
    reports_dollars = True

    def meter(self, folder: str) -> Meter:
        return JournalMeter(self.host.name)
