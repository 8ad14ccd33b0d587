"""Keeps an agent's name, arming and limits in step with its session and the user's settings."""

from __future__ import annotations

from bus import hosts, sessions, settings, text
from bus.agents import registry
from bus.errors import BusError
from bus.messages import receive
from bus.wake import budget, nudge

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.agents.model import Agent
    from bus.hosts.base import Host
    from bus.hosts.events import HookEvent
    from bus.store.database import Store

SKILL_NAMES = ("bus", "bus:bus")


def is_from_its_user(agent: Agent, event: HookEvent) -> bool:
    """Whether a person typed the prompt. A child's first one, and a timer's, only look typed."""
    is_scheduled = agent.scheduled and text.line(event.prompt) in agent.scheduled.split("\n")
    # A host puts a stopped prompt back in its input line, where the person may add to it.
    is_ours = agent.awaits_brief and event.prompt.startswith(nudge.PREFIX)
    is_nudge = nudge.is_nudge(event.prompt, is_typed=event.is_typed)
    return event.is_typed and not (is_ours or is_nudge or is_scheduled)


def arming(prompt: str) -> bool | None:
    """Returns True for `/bus` with or without a subcommand, False for `/bus off`, else None."""
    command, *rest = prompt[:100].split() or [""]
    return rest != ["off"] if command[:1] == "/" and command[1:] in SKILL_NAMES else None


def refresh(store: Store, agent: Agent, event: HookEvent, remarks: list[str]) -> Agent:
    """Returns the agent, which is another one if its new title took over a mailbox."""
    if event.cause == "fork":  # It inherits the title, not the mailbox.
        registry.update(store, agent, title=event.title)
    before = agent.agent_id
    try:
        agent = sessions.follow_title(store, agent, event.title)
    except BusError as error:
        registry.update(store, agent, title=event.title)  # So that it is told once.
        remarks.append(f"bus: {error}. On the bus this session is {agent.name}.")
    is_new = event.kind == "start" and event.cause in ("startup", "resume", "fork")
    stamp = settings.stamp()
    if stamp != agent.settings_stamp or (stamp and is_new):
        registry.update(store, agent, settings_stamp=stamp)
        try:
            chosen = settings.load()
        except BusError as error:
            remarks.append(f"bus: {error}")
        else:
            budget.adopt(store, agent, chosen)
            if is_new and chosen.always_wake:
                registry.update(store, agent, armed=1)
    is_new_reader = agent.agent_id != before or (event.kind == "start" and event.cause == "resume")
    will_not_wake = (
        is_new_reader and event.kind == "start" and not (agent.armed or agent.awaits_brief)
    )
    if will_not_wake and (waiting := receive.count_awaited(store, agent)):
        remarks.append(
            f"bus: {agent.name} has {text.count(waiting, 'unanswered request')}, to come with "
            f"your first prompt. Mail does not wake this session until you type "
            f"{hosts.get(agent.host).arm_command}."
        )
    return agent


def ensure_monitor(store: Store, host: Host, agent: Agent, event: HookEvent) -> None:
    """Starts a monitor where the host runs none of its own."""
    if not host.takes_keys or registry.wake_method(store, agent):
        return
    # bus opened a child's pane itself, and its job may hang on an answer or a reminder.
    is_in_our_pane = host.wakes_only_by_keys and event.session.child_id
    if host.wake_command(agent, nudge.WORDS):
        role = "command"
    elif agent.pane and (is_in_our_pane or (settings.stamp() and settings.load().tmux_wake)):
        role = "keys"
    else:
        return
    from bus.wake import monitor

    monitor.detach(role, agent)
