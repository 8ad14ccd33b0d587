"""What an agent is doing, from its transcript or its screen. It costs the agent no turn."""

from __future__ import annotations

from bus import hosts, text
from bus.errors import RefusedError
from bus.fast import json
from bus.fast.record import Record
from bus.messages import dialog_notices, receive, storage
from bus.system import processes, tmux

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.agents.model import Agent
    from bus.api.roster import AgentInfo
    from bus.launch_records import LaunchRecord
    from bus.store.database import Store

LONGEST = 2000
_AROUND_JSON = 100  # What the command prints besides these fields.
_CALLS = 5
_LAST_WORDS = 800


class Peek(Record):
    name: str
    state: str
    """idle, busy, blocked, limited, starting or exited"""
    job: int | None
    job_subject: str | None
    last_words: str | None
    calls: list[str]
    """Its last tool calls, oldest first."""
    screen: str | None

    def in_words(self) -> str:
        job = f", on job #{self.job}: {self.job_subject}" if self.job else ""
        lines = [f"{self.name} is {self.state}{job}"]
        if self.last_words:
            lines += ["Last words:", text.quoted(self.last_words)]
        lines += ["Last calls:", *(f"  {call}" for call in self.calls)] if self.calls else []
        return "\n".join([*lines, *filter(None, [self.screen])])

    def shorten(self) -> None:
        """Cuts the oldest of what it has, until both its text and its JSON fit."""
        while max(len(self.in_words()), len(json.dumps(self.as_json())) + _AROUND_JSON) > LONGEST:
            if len(words := self.last_words or "") > _LAST_WORDS // 4 or not self.calls:
                self.last_words = words[len(words) // 8 + 1 :] or None
            else:
                del self.calls[0]


def look(
    store: Store, agent: Agent, info: AgentInfo, record: LaunchRecord | None, *, screen: bool
) -> Peek:
    """An agent that is starting has no record yet."""
    words, calls = None, list[str]()
    for kind, said in (
        hosts.get(record.host).transcript.recent(record.transcript or "") if record else ()
    ):
        if kind == "call" and len(calls) < _CALLS:
            calls.insert(0, text.line(said, 150))
        elif kind == "speech" and not words:
            words = text.visible(said.strip()[-_LAST_WORDS:])
        if words and len(calls) == _CALLS:
            break
    job = receive.a_held_job(store, agent)
    # A subagent can be at a dialog after its session's own turn has ended.
    activity = "blocked" if dialog_notices.waited_at(store, agent) else info.activity
    seen = Peek(
        name=agent.name,
        state="exited" if info.status == "dead" else activity or "starting",
        job=job,
        job_subject=storage.get(store, job).preview(100) if job else None,
        last_words=words,
        calls=calls,
        screen=None,
    )
    seen.shorten()
    if screen and record and seen.state != "exited":
        seen.screen = _screen(agent.name, record)
    return seen


def pane_of(name: str, record: LaunchRecord) -> tuple[str, str]:
    """Returns the agent's tmux server and pane, if it still runs there."""
    server, pane = record.tmux, record.pane
    if pane and processes.is_running(record.pid, record.process) is False:
        raise RefusedError(f"{name} has exited; see `bus peek {name}`, or `bus resume {name}`")
    if not (server and pane and any(each.pane == pane for each in tmux.panes(server))):
        raise RefusedError(
            f"{name} is not known to be in tmux; `bus peek {name}` shows what it does"
        )
    return server, pane


def _screen(name: str, record: LaunchRecord) -> str:
    server, pane = pane_of(name, record)
    lines = tmux.run(server, "capture-pane", "-p", "-J", "-t", pane)
    return text.visible("\n".join(line.rstrip() for line in lines).strip("\n"))
