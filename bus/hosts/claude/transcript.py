"""Reads Claude Code's transcript to learn whether a hook's context reached the model.

Printing proves nothing: another hook may block the prompt, or the user may take it back. The
model has what lies on the chain of `parentUuid` links from the newest row. The format is
internal, so whatever is not understood gives no verdict.
"""

from __future__ import annotations

import os

from bus.fast import json
from bus.hosts.calls import call_in_words, whole_call, words_in
from bus.hosts.claude import config_folder, failure_of
from bus.hosts.events import Failure, HookEvent
from bus.hosts.transcripts import Transcript, lines_backwards, timestamp

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from bus.agents.model import Agent
    from bus.kinds import Finding

_NOT_UNDERSTOOD = (OSError, ValueError, KeyError, TypeError, AttributeError)
_MAIN = ("repl_main_thread", "sdk")  # Other requests are for titles and the like.
_SPEAKERS = ("user", "assistant")
_RECENT_ROWS = 200
_ROW_HEAD = 600  # Bytes in which a row names its role.
_CLOCK_SLACK = 1000  # Rows are stamped when made, which is not quite the order they are written in.


def check(path: str, mark: str, printed_at: int) -> Finding | None:
    printed, earliest = timestamp(printed_at), timestamp(printed_at - _CLOCK_SLACK)
    spoke = is_understood = False
    try:
        for row in _chain(path):
            is_understood = True
            attachment = row.get("attachment") or {}
            if attachment.get("type") == "hook_additional_context" and mark in str(attachment):
                return "answered" if spoke else "present"
            if row["type"] == "assistant" and not row.get("isApiErrorMessage"):
                if row["timestamp"] < printed:
                    break
                spoke = True
            if row["timestamp"] < earliest and row["type"] == "user":
                break
    except FileNotFoundError:  # It is made at the first prompt that gets through.
        return "absent" if path and os.path.isdir(os.path.dirname(path)) else None
    except _NOT_UNDERSTOOD:
        return None
    return ("missed" if spoke else "absent") if is_understood else None


def find(config: str, session_id: str) -> str:
    """Returns the path of a session's transcript, or "" if it has none yet."""
    try:
        projects = os.listdir(f"{config}/projects") if "/" not in session_id else []
    except OSError:
        return ""
    paths = (f"{config}/projects/{project}/{session_id}.jsonl" for project in projects)
    return next(filter(os.path.exists, paths), "")


def last_error(path: str, since: int) -> tuple[str | None, str] | None:
    """Returns the kind and text of an API error since then, if nobody has spoken after it."""
    try:
        row = next(row for row in _chain(path) if row["type"] in _SPEAKERS)
        if row.get("isApiErrorMessage") and row["timestamp"] >= timestamp(since):
            return row.get("error"), words_in([b["text"] for b in row["message"]["content"]])
    except (*_NOT_UNDERSTOOD, StopIteration):
        pass
    return None


def is_retrying(path: str) -> bool:
    """Whether a request has failed, or been made again, since anybody last spoke."""
    requests = 0
    try:
        for line in lines_backwards(path):
            row = json.loads(line.decode(errors="replace"))
            if row["type"] in _SPEAKERS:
                break
            requests += row["type"] == "api-request" and row["querySource"].startswith(_MAIN)
            if requests > 1 or row.get("subtype") == "api_error":
                return True
    except _NOT_UNDERSTOOD:
        pass
    return False


def was_rewound(path: str) -> bool:
    """Has a prompt been cut from the conversation since the last turn that ended?"""
    skipped: list[bytes] = []
    try:
        for row in _chain(path, skipped):
            if row.get("subtype") == "stop_hook_summary":
                break
        rows = (json.loads(line.decode(errors="replace")) for line in skipped)
        return any(
            row["type"] == "user" and "toolUseResult" not in row and not row.get("isSidechain")
            for row in rows
        )
    except _NOT_UNDERSTOOD:
        return False


def is_continued(path: str) -> bool:
    """Whether the conversation has been handed to another process since anybody last spoke."""
    try:
        for line in lines_backwards(path):
            kind = json.loads(line.decode(errors="replace")).get("type")
            if kind in ("continued-in", "user", "assistant"):
                return bool(kind == "continued-in")
    except _NOT_UNDERSTOOD:
        pass
    return False


def last_words(path: str) -> str | None:
    try:
        for row in _chain(path):
            blocks = row["message"]["content"] if row["type"] == "assistant" else ()
            if words := "\n".join(block["text"] for block in blocks if block["type"] == "text"):
                return words
    except _NOT_UNDERSTOOD:
        pass
    return None


def recent(path: str) -> Iterator[tuple[str, str]]:
    """As `Transcript.recent`. It reads only so many rows, however long the file is."""
    try:
        for _, line in zip(range(_RECENT_ROWS), lines_backwards(path), strict=False):
            if b'"assistant"' in line[:_ROW_HEAD]:
                yield from reversed(_said(line))
    except OSError:
        return


def _said(line: bytes) -> list[tuple[str, str]]:
    """Returns the model's words and calls in a row. An odd row must not hide the others."""
    try:
        row = json.loads(line.decode(errors="replace"))
        is_main = row["type"] == "assistant" and not row.get("isSidechain")
        return [
            ("speech", f"{block['text']}")
            if block["type"] == "text"
            else ("call", call_in_words(block["name"], block["input"]))
            for block in (row["message"]["content"] if is_main else ())
            if block["type"] in ("text", "tool_use")
        ]
    except _NOT_UNDERSTOOD:
        return []


def has_run(path: str, call: str, since: int) -> bool:
    """Whether a result has been written since then for this call, given as `whole_call` has it."""
    earliest, ended = timestamp(since), set[str]()
    try:
        for line in lines_backwards(path):
            if (row := json.loads(line.decode(errors="replace")))["type"] not in _SPEAKERS:
                continue
            if row["timestamp"] < earliest and not ended:
                break
            content = row["message"]["content"]
            for block in () if isinstance(content, str) else content:
                if block["type"] == "tool_result" and row["timestamp"] >= earliest:
                    ended.add(block["tool_use_id"])
                elif block["type"] == "tool_use" and block["id"] in ended:
                    made = {"tool_name": block["name"], "tool_input": block["input"]}
                    if whole_call(made) == call:
                        return True
                    ended.remove(block["id"])
    except _NOT_UNDERSTOOD:
        pass
    return False


def users_output(path: str, since: int) -> str:
    """That of `! COMMAND`, which is not a tool result."""
    earliest, found = timestamp(since - _CLOCK_SLACK), []
    try:
        for row in _chain(path):
            if row["timestamp"] < earliest:
                break
            if "<bash-stdout>" in (
                words := words_in(row["message"]) if row["type"] == "user" else ""
            ):
                found.append(words)
    except _NOT_UNDERSTOOD:
        pass
    return "\n".join(found)


def _chain(path: str, skipped: list[bytes] | None = None) -> Iterator[dict[str, Any]]:
    """The main conversation, newest row first. Rows on other branches are added to `skipped`."""
    wanted: str | None = ""
    for line in lines_backwards(path):
        if wanted is None:
            return
        if b'"parentUuid"' not in line:
            continue
        row = json.loads(line.decode(errors="replace")) if wanted.encode() in line else {}
        if "uuid" in row and wanted in ("", row["uuid"]) and not row.get("isSidechain"):
            yield row
            wanted = row["parentUuid"] or row.get("logicalParentUuid")
        elif skipped is not None:
            skipped.append(line)


class ClaudeTranscript(Transcript):
    def check(self, event: HookEvent, mark: str, printed_at: int) -> Finding | None:
        return check(event.transcript or "", mark, printed_at)

    def was_rewound(self, event: HookEvent) -> bool:
        return was_rewound(event.transcript or "")

    def last_words(self, event: HookEvent) -> str | None:
        return last_words(event.transcript or "")

    def users_output(self, event: HookEvent, since: int) -> str:
        return users_output(event.transcript or "", since)

    def recent(self, path: str) -> Iterator[tuple[str, str]]:
        return recent(path)

    def has_run(self, event: HookEvent, since: int) -> bool:
        path = event.transcript or ""
        if event.subagent_id:
            path = f"{path.removesuffix('.jsonl')}/subagents/agent-{event.subagent_id}.jsonl"
        return has_run(path, f"{event.call}", since)

    def silent_failure(self, agent: Agent) -> Failure | None:
        """Under --print, it exits without waiting for its StopFailure hook."""
        path = find(config_folder(), f"{agent.session_id}")
        error = last_error(path, agent.activity_at)
        return error and failure_of(*error)

    def is_retrying(self, agent: Agent) -> bool:
        return is_retrying(find(config_folder(), f"{agent.session_id}"))
