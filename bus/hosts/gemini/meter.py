"""Counts a Gemini child's tokens and refused calls, from its chat records and its subagents'."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from bus.hosts.calls import call_in_words, words_in
from bus.hosts.gemini import transcript
from bus.hosts.meter import NOT_UNDERSTOOD, OUTPUT, Meter, Usage

_REFUSALS = ("Tool execution denied by policy", "User denied execution", "requires user confirm")


class GeminiMeter(Meter):
    def __init__(self, config: str, folder: str) -> None:
        super().__init__()
        self._config, self._output = config, str(Path(folder, OUTPUT))
        self._records: dict[str, list[str]] = {}  # By session.
        self._tokens: dict[str, int] = {}  # By reply, which is written again as its calls run.
        self._of_ended_runs = 0
        self._denied: dict[str, str] = {}  # By call.

    def read(self, session_id: str | None) -> Usage:
        if session_id and not self._records.get(session_id):
            self._records[session_id] = transcript.records_of(self._config, session_id)
        for session, own in self._records.items():
            subagents = Path(own[0]).parent.glob(f"{session}/**/*.jsonl") if own else ()
            for path in (*own, *subagents):
                for row in self.new_rows(str(path), b'"type":"gemini"'):
                    with suppress(*NOT_UNDERSTOOD):
                        self._count(row)
        # Only a headless run's total includes side requests, such as those that choose a model.
        for row in self.new_rows(self._output, b'"type":"result"'):
            with suppress(*NOT_UNDERSTOOD):
                self._of_ended_runs += row["stats"]["total_tokens"]
        tokens = max(sum(self._tokens.values()), self._of_ended_runs)
        return Usage(tokens=tokens, denied=list(self._denied.values()))

    def _count(self, reply: dict[str, Any]) -> None:
        if tokens := reply.get("tokens"):
            self._tokens[reply["id"]] = int(tokens["total"])
        for call in reply.get("toolCalls", ()):
            has_failed = call["status"] in ("error", "cancelled")
            if has_failed and any(words in words_in(call.get("result")) for words in _REFUSALS):
                self._denied[call["id"]] = call_in_words(call["name"], call["args"])
