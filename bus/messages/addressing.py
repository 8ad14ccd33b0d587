"""What `--to` and `--me` mean. Nothing matches by prefix."""

from __future__ import annotations

from bus import text
from bus.agents import registry
from bus.agents.model import Agent
from bus.errors import NotFoundError, UsageError
from bus.messages import recovery
from bus.system import folders, projects

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.store.database import Store


def identify(store: Store, target: str) -> Agent | None:
    """Finds an agent by its id, a session id or its name."""
    bare = target.partition("-")[2]
    name = "-".join(target.split())  # A session titled "API tests" is API-tests.
    if agent := registry.by_id_or_name(store, target, bare, name):
        return agent
    sharing = registry.by_alias(store, target) or [
        agent for agent in registry.by_alias(store, bare) if target == f"{agent.host}-{bare}"
    ]
    if sharing:
        return _only(target, [agent for agent in sharing if agent.is_live] or sharing[:1])
    return registry.named(store, name)


def one(store: Store, target: str, project: str | None = None) -> Agent:
    """The agent that a person in that project, or else in this folder, means by `target`."""
    target = _localised(store, target)
    if namesakes := registry.asking_for(store, "-".join(target.split())):
        project = project or projects.here()
        own = [each for each in namesakes if projects.of(each.cwd) == project]
        holder = identify(store, target)
        is_foreign = holder and projects.of(holder.cwd) != project
        if chosen := [*filter(registry.is_running, own), *(own if is_foreign else ())]:
            return chosen[0]
    if agent := identify(store, target):
        return agent
    from bus.agents import locations

    live = registry.listed(store)
    titled = [agent for agent in live if agent.title == target]
    matches = locations.in_window(live, target) or locations.in_folder(live, target) or titled
    if matches:
        return _only(target, matches)
    raise unknown(store, target)


def recipients(
    store: Store, sender: Agent, targets: list[str], project: str | None = None
) -> list[Agent]:
    """Every mailbox that the targets reach, once each."""
    found: dict[str, Agent] = {}
    for given in targets:
        target = _localised(store, given.strip())
        if not target:
            raise UsageError("--to is empty; name a recipient from `bus list`")
        if _names_a_machine(target):
            from bus.agents import remote

            reached = remote.recipients(store, target)
        elif target.startswith("@"):
            reached = _group(store, sender, target)
        else:
            reached = [one(store, target, project)]
        found |= {agent.agent_id: agent for agent in reached}
    for agent in found.values():
        if agent.kind == "system":
            raise NotFoundError(f"{agent.name} only sends; choose a recipient from `bus list`")
        if agent.kind == "queue":
            raise UsageError(f"{agent.name} is a queue; use --queue, or --to @GROUP for copies")
    return list(found.values())


def queue_id(store: Store, target: str) -> str:
    """The queue that a sender means, which may be another machine's."""
    target = _localised(store, target)
    if not _names_a_machine(target):
        return registry.queue_id(target)
    from bus.agents import remote

    return remote.queue_id(store, target)


def _names_a_machine(target: str) -> bool:
    return "@" in target[1:]


def _localised(store: Store, target: str) -> str:
    if not _names_a_machine(target):
        return target
    from bus.agents import remote

    return remote.localised(store, target)


def _group(store: Store, sender: Agent, target: str) -> list[Agent]:
    group = target[1:].casefold()
    if group == "all":
        candidates = [agent for agent in registry.listed(store) if agent.kind != "remote"]
    elif group == "project":
        from bus.agents import locations

        here = sender.cwd if sender.is_session and sender.cwd else folders.absolute()
        candidates = locations.in_project(registry.listed(store), here)
    else:
        candidates = registry.members(store, registry.queue_id(group))
    others = [agent for agent in candidates if agent.agent_id != sender.agent_id]
    if reached := [agent for agent in others if recovery.check_alive(store, agent)]:
        return reached
    groups = {name for agent in registry.listed(store) for name in registry.groups_of(store, agent)}
    raise NotFoundError(
        f"{target} reaches no other live agent{_nearest(group, sorted(groups - {group}), '@')}; "
        "`bus list` shows who is here, and `bus join GROUP` adds a member"
    )


def unknown(store: Store, target: str) -> NotFoundError:
    names = ["human", *(agent.name for agent in registry.listed(store, everyone=True))]
    nearest = _nearest(target, names)
    make = "" if nearest else ", or make a script's mailbox: `bus register --script --name NAME`"
    return NotFoundError(f"no agent {text.line(target, 80)!r}{nearest}; see `bus list --all`{make}")


def _nearest(target: str, names: list[str], prefix: str = "") -> str:
    import difflib

    spelled = {name.casefold(): name for name in names}
    close = difflib.get_close_matches(target[:100].casefold(), spelled, n=1)
    return f" (did you mean {prefix}{spelled[close[0]]}?)" if close else ""


def _only(target: str, matches: list[Agent]) -> Agent:
    if len(matches) > 1:
        names = ", ".join(agent.name for agent in matches)
        raise NotFoundError(f"{text.line(target, 80)!r} matches {names}", "use one of those names")
    return matches[0]
