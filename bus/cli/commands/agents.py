"""Who is on the bus."""

from bus.api.whole import Bus
from bus.cli import output
from bus.cli.options import Annotated, Argument, AsJson, Me, Option

Group = Annotated[str, Argument(metavar="GROUP", help="A group, which is also a queue.")]


def list_(
    everyone: Annotated[bool, Option("--all", help="Include agents that have exited.")] = False,
    watch: Annotated[bool, Option("--watch", help="Keep the overview up to date.")] = False,
    me: Me = None,
    as_json: AsJson = None,
) -> None:
    """List agents: what each is doing, and whether mail wakes it.

    Example:
      bus list --all
    """
    with Bus(me=me) as bus:
        if as_json:
            for _ in bus.changes():
                output.json(agents=[agent.as_json() for agent in bus.agents(everyone=everyone)])
                if not watch:
                    return
        from bus.cli.terminal import agents as view

        (view.watch_agents if watch else view.agents)(bus, everyone=everyone)


def whoami(me: Me = None, as_json: AsJson = None) -> None:
    """Show who your commands act as.

    Example:
      bus whoami
    """
    with Bus(me=me) as bus:
        agent = bus.whoami()
    words = f"{agent.name} ({agent.agent_id}), {agent.unread:,} unread"
    output.result(as_json, words, **agent.as_json())


def register(
    name: Annotated[str | None, Option("--name", metavar="NAME", help="The name to take.")] = None,
    script: Annotated[
        bool, Option("--script", help="Inside a session, make a mailbox instead of renaming.")
    ] = False,
    me: Annotated[
        str | None,
        Option("--me", "--id", metavar="ID", help="The mailbox's id; this tmux pane acts as it."),
    ] = None,
    pid: Annotated[
        int | None, Option("--pid", metavar="N", help="It has exited when this process has.")
    ] = None,
    cwd: Annotated[str | None, Option("--cwd", metavar="DIR", help="Its project folder.")] = None,
    kind: Annotated[str | None, Option("--kind", hidden=True)] = None,
    instance: Annotated[str | None, Option("--instance", hidden=True)] = None,
    as_json: AsJson = None,
) -> None:
    """Name this session, or make a mailbox for a script.

    A session that takes the name of an exited agent, or of a mailbox made here, takes its mail.

    Example:
      bus register --name reviewer
    """
    with Bus(me=me) as bus:
        agent = bus.register(name, script=script, pid=pid, cwd=cwd, alias=instance)
    output.result(as_json, f"Registered {agent.name}.", agent=agent.as_json())


def join(group: Group, me: Me = None, as_json: AsJson = None) -> None:
    """Join a group, and work its queue.

    Example:
      bus join reviewers
    """
    with Bus(me=me) as bus:
        _print_groups(as_json, bus.join(group), bus.advice_for_worker())


def leave(group: Group, me: Me = None, as_json: AsJson = None) -> None:
    """Leave a group.

    Example:
      bus leave reviewers
    """
    with Bus(me=me) as bus:
        _print_groups(as_json, bus.leave(group))


def _print_groups(as_json: bool | None, groups: list[str], hint: str | None = None) -> None:
    words = f"Your groups: {', '.join(groups) or 'none'}" + (f"; {hint}" if hint else "")
    output.result(as_json, words, groups=groups, hint=hint)


def unread(me: Me = None, as_json: AsJson = None) -> None:
    """Print the unread count for a status line; nothing if 0.

    Example:
      tmux set -g status-right '#(bus unread --me human)'
    """
    with Bus(me=me) as bus:
        count = bus.unread()
    if as_json:
        output.json(unread=count)
    elif count:
        output.line(f"\u2709 {count:,} unread")


def monitor(me: Me = None) -> None:
    """Print a line whenever mail is due, taking none.

    Example:
      bus monitor --me ci
    """
    from bus.wake import monitor

    with Bus(me=me) as bus:
        agent = bus.me
    monitor.main("monitor", agent.agent_id)
