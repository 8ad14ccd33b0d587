"""The ways in which a monitor can say that mail is due. Each role is one of `due.PATHS`."""

from __future__ import annotations

import os

from bus import hosts, text
from bus.mail import agents, post
from bus.store import jsontext
from bus.wake import nudge

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.mail.model import Agent
    from bus.store.database import Store


class Voice:
    role: str

    def nudge(self, store: Store, agent: Agent, message_id: int) -> bool:
        """Returns False if now is not the moment, which does not count as an attempt."""
        raise NotImplementedError

    def show(self, store: Store, agent: Agent, *, is_due: bool) -> None:
        """Called at every look."""


def _say(line: str) -> None:
    os.write(1, line.encode() + b"\n")


class Line(Voice):
    """One line on stdout, which the host turns into a notification."""

    role = "monitor"

    def nudge(self, store: Store, agent: Agent, message_id: int) -> bool:
        _say(nudge.line(post.get(store, message_id), agents.unread(store, agent.agent_id)))
        return True


class Channel(Line):
    """Lines for `bus mcp` to push. A host that has channels off drops them without a word, so
    this speaks only where the plugin does not."""

    role = "channel"


class ModFeed(Voice):
    """JSON lines for the plugin's mod, which draws them and submits the prompts."""

    role = "mod"

    def __init__(self) -> None:
        self._shown: tuple[object, ...] = ()

    def nudge(self, store: Store, agent: Agent, message_id: int) -> bool:
        _say(jsontext.dumps({"prompt": nudge.WORDS}))
        return True

    def show(self, store: Store, agent: Agent, *, is_due: bool) -> None:
        unread = agents.unread(store, agent.agent_id)
        newest = store.value("monitor.newest", agent_id=agent.agent_id)
        if self._shown == (state := (agent.agent_id, unread, is_due, newest)):
            return
        news = None
        if newest and newest not in self._shown[3:]:
            message = post.get(store, newest)
            news = text.line(f"{message.from_name}: {message.subject or message.body}", 100)
        self._shown = state
        _say(
            jsontext.dumps({"agent": agent.agent_id, "unread": unread, "due": is_due, "news": news})
        )


class Command(Voice):
    """The host's own command for starting a turn."""

    role = "command"

    def nudge(self, store: Store, agent: Agent, message_id: int) -> bool:
        import subprocess

        if command := hosts.get(agent.host).wake_command(agent, nudge.WORDS):
            subprocess.run(command, stdin=subprocess.DEVNULL, timeout=30, check=False)
        return bool(command)


class Keys(Voice):
    """Types into the agent's pane, when that is provably safe."""

    role = "keys"

    def nudge(self, store: Store, agent: Agent, message_id: int) -> bool:
        from bus.wake import keys

        return keys.type_nudge(agent) is None


BY_ROLE = {voice.role: voice for voice in (Line, Channel, ModFeed, Command, Keys)}
