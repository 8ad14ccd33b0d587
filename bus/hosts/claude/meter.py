"""Counts a Claude Code child's tokens from its transcripts, and its dollars from the mod.

The transcript has the cost only once the host has exited.
"""

import json
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from bus.hosts.calls import call_in_words
from bus.hosts.claude import transcript
from bus.hosts.meter import NOT_UNDERSTOOD, OUTPUT, Meter, Usage

_TOKENS = (
    "input_tokens",
    "output_tokens",
    "cache_creation_input_tokens",
    "cache_read_input_tokens",
)


class ClaudeMeter(Meter):
    lag = 0.15

    def __init__(self, config: str, folder: str) -> None:
        super().__init__()
        self._config, self._folder = config, Path(folder)
        self._transcripts: dict[str, str] = {}
        self._tokens: dict[str, int] = {}  # By reply, since each of its blocks repeats the count.
        self._costs: dict[str, float] = {}  # By session.
        self._denied: dict[str, str] = {}  # By call.

    def variables(self) -> dict[str, str]:
        return {"BUS_METER": str(self._folder)}  # See plugin/hooks/mod.tsx.

    def read(self, session_id: str | None) -> Usage:
        if session_id and not self._transcripts.get(session_id):
            self._transcripts[session_id] = transcript.find(self._config, session_id)
        for session, path in self._transcripts.items():
            subagents = Path(path.removesuffix(".jsonl")).glob("subagents/**/*.jsonl")
            for each in (path, *map(str, subagents)) if path else ():
                for row in self.new_rows(each, b'"usage"', b'"cost-state"', b'"declined-call"'):
                    with suppress(*NOT_UNDERSTOOD):
                        self._count(session, row)
        for row in self.new_rows(str(self._folder / OUTPUT), b'"permission_denials"'):
            with suppress(*NOT_UNDERSTOOD):
                for call in row["permission_denials"]:
                    words = call_in_words(call["tool_name"], call["tool_input"])
                    self._denied[call["tool_use_id"]] = words
        resets_at = self._read_the_mods_files()
        return Usage(
            tokens=sum(self._tokens.values()),
            cost_usd=sum(self._costs.values()) if self._costs else None,
            resets_at=resets_at,
            denied=list(self._denied.values()),
        )

    def _count(self, session: str, row: dict[str, Any]) -> None:
        if row["type"] == "assistant":
            usage = row["message"]["usage"]
            self._tokens[row["message"]["id"]] = sum(usage.get(kind) or 0 for kind in _TOKENS)
        elif row["type"] == "cost-state":
            self._raise_cost(session, row["totalCostUSD"])
        elif row["type"] == "declined-call":
            call = row["call"]
            self._denied[call["id"]] = call_in_words(call["name"], call["input"])

    def _raise_cost(self, session: str, total: float) -> None:
        self._costs[session] = max(self._costs.get(session, 0), float(total))

    def _read_the_mods_files(self) -> int | None:
        """Takes each session's cost, and returns when the last full usage limit resets."""
        resets = []
        for path in self._folder.glob("*.usage"):
            with suppress(*NOT_UNDERSTOOD):
                usage = json.loads(path.read_bytes())
                self._raise_cost(path.stem, usage["cost"]["usd"])
                full = [limit for limit in usage["rateLimits"] if limit["percentUsed"] >= 100]
                resets += [datetime.fromisoformat(limit["resetsAt"]).timestamp() for limit in full]
        return int(max(resets) * 1000) if resets else None
