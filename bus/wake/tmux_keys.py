"""Types a nudge into a tmux pane, only after checking that it shows an empty prompt.

Stray keys could approve a dialog or submit a draft. The database only says where to look. tmux, the
process table and the screen must then agree that the pane holds this agent, at an empty prompt.
"""

from __future__ import annotations

import os
import subprocess
import time

import libtmux
import psutil

from bus import hosts
from bus.agents import registry
from bus.agents.model import Agent
from bus.messages.model import Message
from bus.store.database import Store
from bus.system import clock, processes, tmux, tmux_objects
from bus.system.psutil_errors import UNREADABLE
from bus.wake import budget, nudge, policy

_FACTS = "pid pane_pid pane_dead pane_in_mode pane_input_off pane_synchronized"
_TIME_TO_WAKE = 3
_PASTE_GAP = 0.3  # An Enter that comes right after text is taken as part of a paste.


def ring_once(store: Store, message: Message) -> str | None:
    """For `--doorbell`. Returns why the recipient was not woken by it, or None if it was."""
    agent = registry.get(store, message.to_agent)
    if not (agent.hooked and agent.is_live):
        return "nothing was typed: it is not a live session with the bus hooks"
    if message.status != "new" or not policy.reason_not_to_wake(store, agent, message.lane):
        return "nothing was typed: another path wakes it"
    if pause := budget.pause(agent, store.now):
        return f"nothing was typed: {pause}"
    with store.signals.listen(agent.agent_id) as listener:
        if reason := type_nudge(agent):
            return reason
        end = time.monotonic() + _TIME_TO_WAKE
        while registry.get(store, agent.agent_id).activity_at == agent.activity_at:
            if not listener.wait(end - time.monotonic()):
                return "the keys were sent, but no turn began"
    return None


def type_nudge(agent: Agent) -> str | None:
    """Returns why nothing was submitted, or None if it was."""
    if not (agent.tmux and agent.pane and agent.is_session):
        return "nothing was typed: it is not in a tmux pane"
    pane = tmux_objects.pane(agent.tmux, agent.pane)
    try:
        if not (reason := _reason_not_to_type(agent, pane, typed="")):
            # As a paste, which an editor in vim's normal mode inserts where it would obey keys.
            buffer = f"bus-{os.getpid()}"
            pane.server.set_buffer(nudge.KEYS, buffer_name=buffer)
            pane.paste_buffer(buffer_name=buffer, delete_after=True, bracket=True)
        elif _reason_not_to_type(agent, pane, typed=nudge.KEYS):  # Else an earlier Enter failed.
            return f"nothing was typed: {reason}"
        if reason := _reason_not_to_submit(agent, pane):
            return f"the keys were typed but not submitted, because {reason}"
        pane.enter()
    except (tmux.TmuxError, *UNREADABLE) as error:
        return f"its pane cannot be checked ({error})"
    return None


def _reason_not_to_submit(agent: Agent, pane: libtmux.Pane) -> str | None:
    """Waits for the keys to show, which takes a busy host a while."""
    give_up = time.monotonic() + _TIME_TO_WAKE
    while True:
        time.sleep(_PASTE_GAP)
        reason = _reason_not_to_type(agent, pane, typed=nudge.KEYS)
        if not reason or time.monotonic() > give_up:
            return reason


def _reason_not_to_type(agent: Agent, pane: libtmux.Pane, typed: str) -> str | None:
    host = hosts.get(agent.host)
    if not agent.pid or not processes.is_running(agent.pid, agent.process):
        return "its process cannot be seen from here"
    query = ":".join(f"#{{{fact}}}" for fact in _FACTS.split())
    facts = tmux_objects.ask(pane, query).split(":")
    server, shell, *unready = (int(fact or 0) for fact in facts)
    if not f"{agent.tmux}".endswith(f",{server}") or not _owns_terminal(agent.pid, shell):
        return "its pane now holds something else"
    if any(unready):
        return "its pane is in copy mode, synchronized, or closed to input"
    is_idle = hosts.is_idle(agent, clock.now())
    if not (agent.activity == "idle" if is_idle is None else is_idle):
        return "it is busy, or a dialog is open"
    screen, column, row = _screen_and_cursor(pane)
    if typed and _has_a_line_after(typed, screen, column, row):
        del screen[row : row + 1]
        column, row = column + len(typed), row - 1
    if row < len(screen):
        screen[row] = screen[row].replace(typed, "", 1)
    if not host.is_at_empty_prompt(screen, column - len(typed), row):
        return "its screen does not show an empty prompt"
    return None


def _screen_and_cursor(pane: libtmux.Pane) -> tuple[list[str], int, int]:
    """Reads both with one command, since the prompt moves when the host shows that mail waits."""
    cursor = "display-message", "-p", "#{cursor_x} #{cursor_y}"
    place, *screen = pane.cmd(*cursor, tmux.THEN, "capture-pane", "-p", "-t", pane.pane_id).stdout
    column, row = map(int, place.split())
    return screen, column, row


def _has_a_line_after(typed: str, screen: list[str], column: int, row: int) -> bool:
    """Whether the cursor is on an empty line, just below where those keys begin.

    A busy host can take even a late Enter as part of the paste. Another one then submits it.
    """
    above, own = ("".join(screen[each : each + 1]) for each in (row - 1, row))
    return above[column:].rstrip() == typed and not own.strip()


def _owns_terminal(pid: int, pane_pid: int) -> bool:
    """Whether it runs in that pane's foreground, and not as the child of another agent there."""
    # No library tells a terminal's foreground group on both Linux and macOS.
    ask = ["ps", "-o", "tpgid=", "-p", str(pane_pid)]
    foreground = subprocess.run(ask, capture_output=True, text=True, check=False).stdout.strip()
    is_stopped = psutil.Process(pid).status() == psutil.STATUS_STOPPED
    return foreground == str(os.getpgid(pid)) and not is_stopped
