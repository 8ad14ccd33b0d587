"""The table of `bus list`, and its live form."""

from __future__ import annotations

import os
import sys
import time
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType
from rich.text import Text

from bus import text
from bus.agents.model import HUMAN
from bus.cli.terminal.jobs import job_tree
from bus.cli.terminal.style import age, show, state, table

if TYPE_CHECKING:
    from bus.api.roster import AgentInfo
    from bus.api.whole import Bus


def agents(bus: Bus, *, everyone: bool) -> None:
    show(_overview(bus, everyone=everyone))


def watch_agents(bus: Bus, *, everyone: bool) -> None:
    if not sys.stdout.isatty():
        return agents(bus, everyone=everyone)
    from rich.live import Live

    with Live(auto_refresh=False, screen=True) as live:
        for _ in bus.changes():
            parts = [_overview(bus, everyone=everyone), Text(), job_tree(bus.jobs(limit=5))]
            live.update(Group(*parts, Text("Ctrl-C ends this view.", "dim")), refresh=True)
            time.sleep(0.1)  # A burst of commits makes one redraw.
    return None


def _overview(bus: Bus, *, everyone: bool) -> RenderableType:
    from bus import dialogs

    listed, me = bus.agents(everyone=everyone), bus.me
    headings = "NAME", "STATE", "UNREAD", "PROJECT", "GROUPS", "WAKES"
    rows_shown = table(headings, [_agent_cells(agent, me.agent_id) for agent in listed])
    nobody = "No agents. After `bus install`, every session that you start appears here."
    parts: list[RenderableType] = [rows_shown if listed else Text(nobody, "dim")]
    if me.agent_id == HUMAN and (count := bus.unread()):
        parts.append(Text(f"✉ {count:,} unread for you; run `bus inbox`", "yellow"))
    if me.agent_id == HUMAN and (count := len(dialogs.waiting(bus.store))):
        parts.append(
            Text(f"{text.count(count, 'dialog')} to answer; run `bus approve`", "bold red")
        )
    return Group(*parts)


def _agent_cells(agent: AgentInfo, me: str) -> list[Text]:
    if agent.kind == "remote":
        is_listed = agent.status == "live"
        doing = Text(f"remote, heard {age(agent.last_seen)}" if is_listed else "not listed")
    elif agent.status == "dead":
        doing = Text(f"exited {age(agent.last_seen)}", "dim")
    else:
        doing = state(agent.activity or agent.kind)
    return [
        Text.assemble((text.line(agent.name), "bold"), " (you)" * (agent.agent_id == me)),
        doing,
        Text(f"{agent.unread:,}", "yellow" if agent.unread else "dim"),
        Text(text.line(os.path.basename(agent.cwd or ""), 30)),
        Text(text.line(" ".join(f"@{group}" for group in agent.groups), 40)),
        _waking(agent),
    ]


def _waking(agent: AgentInfo) -> Text:
    if agent.will_wake:
        return Text(f"yes, {agent.budget} turns left", "green")
    if agent.kind == "remote":
        return Text("unknown", "dim")
    return Text(f"no: {agent.why_not}" if agent.activity or agent.status == "dead" else "no", "dim")
