"""The wake budget, which stops agents from spending their user's money on each other."""

from __future__ import annotations

from bus import text
from bus.agents import registry
from bus.agents.model import HUMAN, Agent
from bus.messages import delivery, storage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.settings import Settings
    from bus.store.database import Store


def _debt(agent: Agent, now: int) -> int:
    """Time until the budget is full. More than it can hold means that the date was set back."""
    debt = agent.budget_full_at - now
    return debt if 0 < debt <= agent.budget_turns * agent.budget_refill else 0


def turns_left(agent: Agent, now: int) -> int:
    return agent.budget_turns + -_debt(agent, now) // agent.budget_refill


def is_at_ceiling(agent: Agent) -> bool:
    return agent.wakes >= agent.budget_ceiling


def affordable(agent: Agent, among: tuple[int, ...], now: int) -> tuple[int, ...]:
    """The lanes that may start or prolong a turn."""
    if is_at_ceiling(agent):
        return ()
    return among if turns_left(agent, now) > 0 else tuple(n for n in among if n in delivery.WORK)


def pause(agent: Agent, now: int) -> str | None:
    """Why ordinary mail is waiting, if it is."""
    if is_at_ceiling(agent):
        return (
            f"its wake budget's ceiling of {agent.budget_ceiling} turns is reached; "
            "waking resumes when its user types a prompt"
        )
    if turns_left(agent, now) > 0:
        return None
    if not agent.budget_turns:
        return "its wake budget is set to 0 turns"
    wait = _debt(agent, now) - (agent.budget_turns - 1) * agent.budget_refill
    return f"its wake budget is spent; waking resumes in {text.span(wait + 999)}"


def spend(store: Store, agent: Agent, *, on_work: bool) -> str | None:
    """Counts one turn. If that was the last, tells the person and returns why."""
    now = store.now
    debt = _debt(agent, now) + (0 if on_work else agent.budget_refill)
    registry.update(store, agent, wakes=agent.wakes + 1, budget_full_at=now + debt)
    if why := pause(agent, now):
        words = f"Mail for {agent.name} is kept but paused: {why}."
        once = f"budget {agent.agent_id} {agent.prompted_at} {is_at_ceiling(agent)}"
        storage.send_notice(store, HUMAN, words, once=once)
    return why


def adopt(store: Store, agent: Agent, settings: Settings) -> None:
    limits = settings.budgets.get(agent.name.casefold(), settings.budget)
    registry.update(
        store,
        agent,
        budget_turns=limits.turns,
        budget_refill=limits.refill,
        budget_ceiling=limits.ceiling,
    )
