"""The ways in which a wake monitor can nudge. `registry.WAKE_METHODS` ranks them."""

from __future__ import annotations

import sys

from bus import hosts, text
from bus.agents import registry
from bus.errors import BusError
from bus.fast import json
from bus.messages import receive, storage
from bus.wake import nudge

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.agents.model import Agent
    from bus.messages.model import Message
    from bus.store.database import Store

_LISTED = 10
_HANDOVER = 2000  # Milliseconds. The host takes a few hundred to make a turn of a monitor's line.


class NudgeError(BusError):
    """The host refused the nudge."""


class WakeMethod:
    role: str

    def nudge(self, store: Store, agent: Agent, message_id: int) -> bool:
        """Nudges the agent. Returns False if it must wait, which does not count as an attempt."""
        raise NotImplementedError

    def show(self, store: Store, agent: Agent, *, is_due: bool) -> None:
        """Updates what the host shows of the mailbox. The monitor calls it after every check."""


def say(line: str) -> None:
    sys.stdout.buffer.write(line.encode() + b"\n")
    sys.stdout.buffer.flush()


class Line(WakeMethod):
    """One line on stdout, which the host turns into a notification."""

    role = "monitor"

    def nudge(self, store: Store, agent: Agent, message_id: int) -> bool:
        say(nudge.line(storage.get(store, message_id), registry.unread(store, agent.agent_id)))
        return True


class Channel(Line):
    """Lines for `bus mcp` to push. It ranks below the plugin, as a host may drop them silently."""

    role = "channel"


class ModFeed(WakeMethod):
    """JSON lines for the plugin's mod, which draws them and submits the prompts.

    {"prompt", "ifStale"}                 wake the agent, unless a later line has `due` false
    {"unread", "due", "mail", "news"}     the mailbox has changed
    """

    role = "mod"

    def __init__(self) -> None:
        self._shown: tuple[object, ...] = ()
        self._gists: dict[int, str] = {}
        self._announced = 0
        self._first_seen: dict[str, int] = {}
        self._has_just_nudged = False

    def nudge(self, store: Store, agent: Agent, message_id: int) -> bool:
        if self._is_taking_over(store, agent):
            return False
        say(json.dumps({"prompt": nudge.WORDS, "ifStale": nudge.STALE}))
        self._has_just_nudged = True
        return True

    def _is_taking_over(self, store: Store, agent: Agent) -> bool:
        """Whether this feed is so new that another method's nudge may still be in flight."""
        if store.tick - self._first_seen.get(agent.agent_id, store.tick) >= _HANDOVER:
            return False
        roles = store.signals.roles(agent.agent_id)
        return any(other in roles for other in registry.WAKE_METHODS if other != self.role)

    def show(self, store: Store, agent: Agent, *, is_due: bool) -> None:
        self._first_seen.setdefault(agent.agent_id, store.tick)
        if self._has_just_nudged:  # Drawing now would slow the wake, and be gone in a moment.
            self._has_just_nudged, self._shown = False, ()
            return
        with store.read():
            unread = registry.unread(store, agent.agent_id)
            first = receive.unread_ids(store, agent.agent_id, limit=_LISTED) if unread else []
            if len(first) < _LISTED:
                unread = len(first)  # The tally counts expired mail until a writer ends it.
            newest = receive.newest_unread(store, agent) if unread else None
            if self._shown == (state := (unread, is_due, first, newest)):
                return
            self._gists = {n: self._gists.get(n) or _gist(storage.get(store, n)) for n in first}
            news = None
            if newest and newest != self._announced:
                self._announced, news = newest, _gist(storage.get(store, newest))
        self._shown, mail = state, list(self._gists.values())
        say(json.dumps({"unread": unread, "due": is_due, "mail": mail, "news": news}))


class ModDisplay(ModFeed):
    """The feed while the host refuses the mod's prompts. It only draws, and never nudges."""

    role = "display"


def _gist(message: Message) -> str:
    kind = "job" if message.is_job else message.kind
    words = message.preview(100)
    return f"#{message.id} {kind} from {text.line(message.from_name, 64)}: {words}"


class Command(WakeMethod):
    """The host's own command for starting a turn."""

    role = "command"

    def nudge(self, store: Store, agent: Agent, message_id: int) -> bool:
        from bus.system import programs

        host = hosts.get(agent.host)
        if not (command := host.wake_command(agent, nudge.WORDS)):
            raise NudgeError(f"{host.title}'s command is not on PATH")
        try:
            programs.output_of(command, 30)
        except programs.ProgramError as error:
            raise NudgeError(str(error)) from None
        return True


class Keys(WakeMethod):
    """Types into the agent's pane, when that is provably safe."""

    role = "keys"

    def nudge(self, store: Store, agent: Agent, message_id: int) -> bool:
        from bus.wake import tmux_keys

        return tmux_keys.type_nudge(agent) is None


BY_ROLE = {method.role: method for method in (Line, Channel, ModFeed, ModDisplay, Command, Keys)}
