"""Counts what a relay has noted in its session's journal."""

from dataclasses import replace

from bus.hosts import journal
from bus.hosts.meter import Meter, Usage


class JournalMeter(Meter):
    def __init__(self, host: str) -> None:
        super().__init__()
        self._host, self._total = host, Usage()
        self._paths: set[str] = set()

    def read(self, session_id: str | None) -> Usage:
        total = self._total
        self._paths |= {journal.path_of(self._host, session_id)} if session_id else set()
        for path in self._paths:
            for note in self.new_rows(path, b'"tokens"', b'"cost_usd"', b'"denied"'):
                total.tokens += int(note.get("tokens") or 0)
                if note.get("cost_usd") is not None:
                    total.cost_usd = (total.cost_usd or 0) + note["cost_usd"]
                total.denied += note.get("calls", []) if note["type"] == "denied" else []
        return replace(total, denied=[*total.denied])
