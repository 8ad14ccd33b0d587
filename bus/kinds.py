"""The types of the fields that hold one of a few words.

Only type checkers import this on the fast path, since `typing` is slow to load.
"""

from typing import Literal

MessageKind = Literal["notify", "request", "reply", "delegate"]
Ending = Literal["done", "failed", "cancelled", "expired"]
Status = Literal["new", "claimed"] | Ending
Via = Literal[
    "printing",
    "hook",
    "shell",
    "lease",
    "held",
    "assigned",
    "checking",
    "parked",
    "waiting",
    "withheld",
]
State = (
    Status
    | Literal["printing", "shown", "leased", "working", "assigned", "checking"]
    | Literal["parked", "waiting", "withheld"]
)
DoneWhen = Literal["replied", "committed", "checked", "landed"]
CandidateState = Literal[
    "queued", "checking", "landing", "reviewing", "returned", "waiting", "stalled"
]
Place = Literal["taken", "given up", "wanted"]
JobKind = Literal["queued", "direct", "delegated"]
Remedy = Literal["put_back", "fail", "leave_open"]

AgentKind = Literal["session", "script", "human", "queue", "system", "remote"]
AgentStatus = Literal["live", "dead"]
Activity = Literal["idle", "busy", "blocked"]
LinkState = Literal["stopped", "connecting", "connected"]

EventKind = Literal[
    "start",
    "rename",
    "prompt",
    "skill",
    "edit",
    "tools",
    "dialog",
    "unanswered_dialog",
    "stop",
    "failure",
    "end",
]
FailureKind = Literal["outage", "account", "request", "unknown"]
Finding = Literal["answered", "present", "missed", "absent"]
"""What a transcript says of a delivery. `Transcript.check` explains each."""
