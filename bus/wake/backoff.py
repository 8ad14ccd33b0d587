"""When to nudge: only an idle agent, once for a burst, and again if nothing came of it."""

from __future__ import annotations

from bus import hosts
from bus.messages.tries import MOST_UNCONFIRMED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.agents.model import Agent

BACK_OFF = (5_000, 30_000, 30_000)

# How long "busy" delays a nudge, by what the host itself says. It never cancels one, because an
# interrupted turn runs no hook.
_BUSY_DELAY = {True: 0, None: 15_000, False: 30_000}
_LONGEST_TURN = 600_000
_TIME_TO_ANSWER = 10_000


class Backoff:
    """All that a monitor remembers. It keeps nudges apart; it never decides what is due."""

    def __init__(self, *, sees_turns: bool = False) -> None:
        """A wake method that `sees_turns` holds a nudge by itself until no turn is running."""
        self._sees_turns = sees_turns
        self._reason: int | None = None
        self._attempts = 0  # Nudges for that reason that nothing has come of.
        self._high_water = 0  # The newest message when it last nudged.
        self._agent_seen = 0  # The agent's `last_seen` at the last look.
        self._has_given_up = False
        self._is_behind_a_turn = False  # The last nudge is queued behind a running turn.
        # Ticks.
        self._due_since = self._not_before = 0
        self._answer_by: int | None = None  # When a hook must have run, if it was nudged.

    def note(self, agent: Agent, reason: int | None, tick: int) -> None:
        if reason != self._reason:
            self._attempts, self._has_given_up = 0, False
            if self._reason is None or not agent.hooked:
                self._due_since = self._not_before = tick
        if agent.last_seen != self._agent_seen:  # A hook has run, so no nudge is outstanding.
            self._due_since = self._not_before = tick
            self._is_behind_a_turn, self._answer_by = False, None
        elif reason is None and not self.is_unanswered(tick):
            self._answer_by = None  # The mail has gone, and its nudge may have been withdrawn.
        self._reason, self._agent_seen = reason, agent.last_seen

    def is_time(self, agent: Agent, now: int, tick: int) -> bool:
        if self._is_behind_a_turn and hosts.is_idle(agent, now):
            self._is_behind_a_turn, self._not_before = False, tick + BACK_OFF[0]
        if self._reason is None or tick < self._not_before:
            return False
        if agent.activity == "idle":
            return True
        if hosts.has_just_begun_a_turn(agent, now):
            return False
        return self._sees_turns or tick - self._due_since >= _BUSY_DELAY[hosts.is_idle(agent, now)]

    def expect_answer(self, tick: int, *, has_failed: bool = False) -> None:
        """Starts the wait for a hook, unless it runs already. A failed nudge ends it."""
        if has_failed or (self._answer_by is None and not self._is_behind_a_turn):
            self._answer_by = tick if has_failed else tick + _TIME_TO_ANSWER

    def is_unanswered(self, tick: int) -> bool:
        return self._answer_by is not None and tick >= self._answer_by

    def is_exhausted(self, agent: Agent, newest: int) -> bool:
        """Whether to stop nudging. An agent with no hooks cannot answer, and gets one."""
        return (
            self._attempts >= (MOST_UNCONFIRMED if agent.hooked else 1)
            and newest <= self._high_water
        )

    def give_up(self) -> bool:
        """Stops the nudges. Returns True the first time, so that the user is told once."""
        is_news, self._has_given_up = not self._has_given_up, True
        return is_news

    def nudged(self, agent: Agent, newest: int, now: int, tick: int) -> None:
        if agent.activity != "idle" and hosts.is_idle(agent, now) is False:
            # It waits behind a turn that is really running, so it has not failed.
            self._is_behind_a_turn, self._not_before = True, tick + _LONGEST_TURN
            return
        pause = BACK_OFF[min(self._attempts, len(BACK_OFF) - 1)] if agent.hooked else 1000
        self._attempts += 1
        self._high_water, self._not_before = newest, tick + pause
