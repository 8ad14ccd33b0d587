"""The base of hosts that speak to bus through a relay, such as hooks/relay.js.

bus writes both ends, so their events have one form. `hook_event_name` is the event's kind, and
the other fields are named as in `HookEvent`. What a transcript would tell is in `journal`.
"""

from __future__ import annotations

from bus.hosts import journal
from bus.hosts.base import Host
from bus.hosts.calls import whole_call
from bus.hosts.transcripts import Transcript

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from bus.agents.model import Agent
    from bus.hosts.events import HookEvent, Process
    from bus.kinds import Finding

_KINDS = (
    *("start", "rename", "prompt", "skill", "edit", "tools"),
    *("dialog", "unanswered_dialog", "stop", "failure", "end"),
)
_AS_GIVEN = ("title", "turn", "skill", "path", "call", "subagent_id", "command")


class Relayed(Host):
    event_kinds = {kind: kind for kind in _KINDS}  # type: ignore[misc]  # noqa: RUF012
    takes_keys = False

    def event(self, payload: dict[str, Any], process: Process) -> HookEvent:
        event = super().event(payload, process)
        for field in _AS_GIVEN:
            setattr(event, field, payload.get(field))
        # A process that outlives its host has another parent, which must not pass for the host.
        pid = payload.get("pid")
        event.session.pid = pid if type(pid) is int and 0 < pid < 1 << 31 else process.host_pid
        event.transcript = journal.path_of(self.name, event.session.session_id)
        event.in_subagent = event.subagent_id is not None
        event.is_typed = bool(payload.get("is_typed"))
        event.can_prolong = not payload.get("is_last")
        event.tool_output = payload.get("tool_output", "")
        if event.kind == "dialog":
            event.call = whole_call(payload)
        elif event.kind == "failure":
            from bus.hosts import failures

            words, status = map(payload["error"].get, ("words", "status"))
            status = status if isinstance(status, int) else None
            event.failure = failures.of_error(f"{words or 'an unknown error'}", status=status)
        return event

    def take_note(self, note: dict[str, Any]) -> None:
        journal.add(journal.path_of(self.name, note["session_id"]), note)

    def is_idle(self, agent: Agent) -> bool | None:
        return agent.activity == "idle" or _last_note(agent) == "interrupted"

    def _part(self, module: str, name: str) -> Any:
        return RelayedTranscript(self) if module == "transcript" else super()._part(module, name)

    def is_sandboxed(self, agent: Agent) -> bool:
        return False


class RelayedTranscript(Transcript):
    def check(self, event: HookEvent, mark: str, printed_at: int) -> Finding:
        return journal.check(f"{event.transcript}", mark, printed_at)

    def recent(self, path: str) -> Iterator[tuple[str, str]]:
        for note in journal.recent(path):
            if note["type"] != "denied":
                yield from (("call", call) for call in reversed(note.get("calls", ())))
            if words := note.get("words"):
                yield "speech", words

    def last_words(self, event: HookEvent) -> str | None:
        said = (words for kind, words in self.recent(f"{event.transcript}") if kind == "speech")
        return next(said, None)

    def is_retrying(self, agent: Agent) -> bool:
        return _last_note(agent) == "error"


def _last_note(agent: Agent) -> str | None:
    return journal.last_type(journal.path_of(f"{agent.host}", agent.session_id), agent.activity_at)
