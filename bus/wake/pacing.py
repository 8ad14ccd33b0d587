"""When to nudge: only an idle agent, once for a burst, and again if nothing came of it."""

from __future__ import annotations

from bus import hosts
from bus.mail.claims import FRUITLESS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.mail.model import Agent

BACK_OFF = (5_000, 30_000, 30_000)

# How long "busy" delays a nudge, by what the host itself says. It never cancels one, because an
# interrupted turn runs no hook.
_PATIENCE = {True: 0, None: 15_000, False: 600_000}
_TURN_START = 2000  # The host's word lags a hook's by a moment.


class Pacing:
    """All that a monitor remembers. It keeps nudges apart; it never decides what is due."""

    def __init__(self) -> None:
        self.reason: int | None = None
        self._attempts = 0
        self._due_since = self._not_before = self._agent_seen = self._high_water = 0
        self._has_given_up = False

    def note(self, agent: Agent, reason: int | None, tick: int) -> None:
        if reason != self.reason:
            self._attempts, self._has_given_up = 0, False
            if self.reason is None or not agent.hooked:
                self._due_since = self._not_before = tick
        if agent.last_seen != self._agent_seen:  # A hook has run, so no nudge is outstanding.
            self._due_since = self._not_before = tick
        self.reason, self._agent_seen = reason, agent.last_seen

    def is_time(self, agent: Agent, now: int, tick: int) -> bool:
        if self.reason is None or tick < self._not_before:
            return False
        if agent.activity == "idle":
            return True
        if 0 <= now - agent.activity_at < _TURN_START:
            return False
        return tick - self._due_since >= _PATIENCE[hosts.get(agent.host).is_idle(agent)]

    def is_exhausted(self, agent: Agent, newest: int) -> bool:
        """Without hooks nothing is expected to come of a nudge, so one is enough."""
        return self._attempts >= (FRUITLESS if agent.hooked else 1) and newest <= self._high_water

    def give_up(self) -> bool:
        """True the first time only."""
        is_news, self._has_given_up = not self._has_given_up, True
        return is_news

    def nudged(self, agent: Agent, newest: int, tick: int) -> None:
        pause = BACK_OFF[min(self._attempts, len(BACK_OFF) - 1)] if agent.hooked else 1000
        self._attempts, self._high_water, self._not_before = (
            self._attempts + 1,
            newest,
            tick + pause,
        )
