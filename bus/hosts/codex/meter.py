"""Counts a Codex child's tokens and refused calls, from its rollout files and its subagents'."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from bus.hosts.calls import call_in_words, words_in
from bus.hosts.meter import NOT_UNDERSTOOD, Meter, Usage

# The result of a command that ran starts with Codex's own heading, so its output cannot match.
_REFUSAL = re.compile(r".*(\bRejected\(|rejected by user)|approval policy is|patch rejected")


class CodexMeter(Meter):
    lag = 0.1

    def __init__(self, config: str) -> None:
        super().__init__()
        self._sessions = Path(config, "sessions")
        self._first_day: dict[str, Path] = {}  # By session.
        self._session_of: dict[Path, str] = {}
        self._tokens: dict[str, int] = {}  # By response, since a fork repeats its parent's rows.
        self._calls: dict[str, str] = {}
        self._denied: dict[str, str] = {}  # By call.

    def read(self, session_id: str | None) -> Usage:
        if session_id and session_id not in self._first_day:
            for path in self._sessions.glob(f"*/*/*/rollout-*-{session_id}.jsonl"):
                self._first_day[session_id] = path.parent
        for path in self._rollouts():
            for row in self.new_rows(str(path), b'"token_usage_record"', b'"call_id"'):
                with suppress(*NOT_UNDERSTOOD):
                    self._count(row["type"], row["payload"])
        return Usage(tokens=sum(self._tokens.values()), denied=list(self._denied.values()))

    def _rollouts(self) -> list[Path]:
        """A subagent's file is in the folder of the day it began, and first names its session."""
        if not self._first_day:
            return []
        first = min(self._first_day.values())
        days = (day for day in self._sessions.glob("*/*/*") if day >= first)
        for path in (path for day in days for path in day.glob("rollout-*.jsonl")):
            if path not in self._session_of:
                with suppress(*NOT_UNDERSTOOD), path.open("rb") as file:
                    head = json.loads(file.readline())["payload"]
                    self._session_of[path] = head.get("session_id") or head["id"]
        return [path for path, session in self._session_of.items() if session in self._first_day]

    def _count(self, kind: str, item: dict[str, Any]) -> None:
        if kind == "token_usage_record":
            self._tokens[item["response_id"]] = int(item["usage"]["total_tokens"])
        elif kind == "response_item" and item["type"].endswith("_call"):
            given = json.loads(item["arguments"]) if "arguments" in item else item
            main = given.get("cmd") or given.get("input")
            self._calls[item["call_id"]] = call_in_words(item["name"], {"command": main} | given)
        elif kind == "response_item" and item["type"].endswith("_output"):
            call = self._calls.pop(item["call_id"])
            if _REFUSAL.match(words_in(item["output"])):
                self._denied[item["call_id"]] = call
