"""Turn outside events into mail: streams, and monitors declared in MONITOR.md files.

Example:
  bus watch add --name errors --match ERROR -- tail -n0 -F app.log
"""

import sys
from typing import TYPE_CHECKING

from bus import text
from bus.api.whole import Bus
from bus.cli import output
from bus.cli.options import Annotated, Argument, AsJson, Me, Option, agent_names
from bus.errors import UsageError
from bus.system import folders
from bus.watch import roots

# `bus --help` loads this module, so each command imports what only it needs: 70 ms in all.
if TYPE_CHECKING:
    from bus.watch.monitors import MonitorInfo
    from bus.watch.monitors.definition import Definition

Name = Annotated[str, Option("--name", metavar="N", help="Its mail comes from watch:N.")]
To = Annotated[
    list[str] | None,
    Option("--to", metavar="X", help="Who gets it (default: you).", autocompletion=agent_names),
]
Match = Annotated[str | None, Option("--match", metavar="REGEX", help="Only events that match.")]
Timeout = Annotated[str | None, Option("--timeout", metavar="D", help="End it after D.")]
Urgency = Annotated[str, Option("--urgency", metavar="U", help="high, normal or low.")]


def add(
    name: Name,
    command: Annotated[
        list[str] | None, Argument(metavar="COMMAND", help="After --. Run without a shell.")
    ] = None,
    ws: Annotated[
        str | None, Option("--ws", metavar="URL", help="Watch a WebSocket instead.")
    ] = None,
    protocols: Annotated[
        list[str] | None,
        Option("--protocol", "--subprotocol", metavar="P", help="Offer this subprotocol."),
    ] = None,
    to: To = None,
    match: Match = None,
    timeout: Timeout = None,
    urgency: Urgency = "high",
    foreground: Annotated[
        bool, Option("--foreground", help="Stay until it ends, as a sandbox needs.")
    ] = False,
    me: Me = None,
    as_json: AsJson = None,
) -> None:
    """Mail each line that a command prints, from the background.

    Example:
      bus watch add --name errors --match ERROR -- tail -n0 -F app.log
    """
    from bus.watch.streams import Streams

    with Bus(me=me) as bus:
        streams = Streams(bus.store, bus.me)
        done = (streams.follow if foreground else streams.add)(
            name,
            command,
            ws=ws,
            subprotocols=protocols,
            to=to,
            match=match,
            timeout=timeout,
            urgency=urgency,
        )
    if isinstance(done, str):
        _say_it_ended(name, done, as_json)
    else:
        words = f"Watching {done.source} for {', '.join(done.to)}; `bus watch stop {name}` ends it."
        output.result(as_json, words, watch=done.as_json())


def pipe(
    name: Name,
    to: To = None,
    match: Match = None,
    timeout: Timeout = None,
    urgency: Urgency = "high",
    me: Me = None,
    as_json: AsJson = None,
) -> None:
    """Mail each line of standard input, in the foreground.

    Example:
      make 2>&1 | bus watch pipe --name build --to reviewer --match error
    """
    from bus.watch.streams import Streams

    with Bus(me=me) as bus:
        streams = Streams(bus.store, bus.me)
        why = streams.pipe(name, to=to, match=match, timeout=timeout, urgency=urgency)
    _say_it_ended(name, why, as_json)


def _say_it_ended(name: str, why: str, as_json: bool | None) -> None:
    output.result(as_json, f"Watch {name} has ended: {why}.", ended=why)


def _listed_monitors(bus: Bus) -> "list[MonitorInfo]":
    """Looks for monitors before it imports their code, which would treble the command's time."""
    folder = folders.current()
    if not roots.of_user() and not (folder and roots.of_project(folder)):
        return []
    from bus.watch.monitors import Monitors

    return Monitors(bus.store).listed()


def list_(as_json: AsJson = None) -> None:
    """Show streams, and the monitors that apply here.

    Example:
      bus watch list --json
    """
    from bus.watch.running_streams import RunningStreams

    with Bus() as bus:
        streams = RunningStreams(bus.store, bus.me).running()
        monitors = _listed_monitors(bus)
        now = bus.store.now
    lines = [
        f"stream {each.name} (id {each.id}): {each.source} to {', '.join(each.to)}, "
        f"{text.count(each.events, 'event')} in {text.span(now - each.started_at)}"
        for each in streams
    ] + [
        f"monitor {each.id} ({each.scope}, {each.type or 'no type'}): {each.state}"
        + (f": {each.problem}" if each.problem else "")
        + (f"; {each.fix}" if each.fix else "")
        for each in monitors
    ]
    output.result(
        bool(as_json),
        "\n".join(text.line(line, 600) for line in lines) or "Nothing is being watched.",
        watches=[each.as_json() for each in streams],
        monitors=[each.as_json() for each in monitors],
    )


def stop(
    name: Annotated[str, Argument(metavar="N", help="A stream's name or id.")],
    me: Me = None,
    as_json: AsJson = None,
) -> None:
    """End a stream, and its command's whole process group.

    Example:
      bus watch stop errors
    """
    from bus.watch.running_streams import RunningStreams

    with Bus(me=me) as bus:
        stream = RunningStreams(bus.store, bus.me).stop(name)
    output.result(as_json, f"Stopped {stream.name}.", stopped=stream.name)


def validate(
    path: Annotated[
        str | None,
        Argument(metavar="[PATH]", help="A file or folder; else this project's and your own."),
    ] = None,
    as_json: AsJson = None,
) -> int:
    """Check monitor files, and run nothing.

    Example:
      bus watch validate .claude/monitors
    """
    from bus.watch import monitors

    found = monitors.validate(path)
    checked = [{"id": m.id, "path": m.shown_path, "problem": m.problem} for m in found]
    is_valid = not any(monitor.problem for monitor in found)
    words = "\n".join(f"{each['path']}: {each['problem'] or 'valid'}" for each in checked)
    output.result(as_json, words, valid=is_valid, monitors=checked)
    return 0 if is_valid else 1


def test(
    monitor: Annotated[str, Argument(metavar="ID", help="As in `bus watch list`.")],
    as_json: AsJson = None,
) -> None:
    """Have a monitor look once, and show what it sees. Nothing is stored or mailed.

    Example:
      bus watch test spec-changes
    """
    from bus.watch.monitors import Monitors

    with Bus() as bus:
        trial = Monitors(bus.store).test(monitor)
    since = "" if trial.changed is None else f", {trial.changed:,} changed since its baseline"
    words = f"{trial.id} sees {text.count(trial.items, 'item')}{since}.\n\n{trial.preview}"
    output.result(as_json, words, **trial.as_json())


def ask(shown: str, question: str) -> bool:
    if not sys.stdin.isatty():
        raise UsageError("there is no terminal to ask on; read the files, then add --yes")
    print(text.visible(f"{shown}\n{question} [y/N] "), end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _ask_to_approve(monitor: "Definition") -> bool:
    covered = ", ".join([*monitor.assets, *monitor.shown_links])
    shown = f"\n== {monitor.path}\n{monitor.content.decode('utf-8-sig')}"
    shown += f"\nApproved with it: {covered}" if covered else ""
    return ask(shown, f"Let {monitor.id} run with your rights, and instruct your agents?")


def trust_monitors(bus: Bus, ids: list[str] | None, *, yes: bool, revoke: bool) -> list[str]:
    """Approves the project's monitors, or takes that back, and returns their ids."""
    from bus.watch.monitors import Monitors

    monitors = Monitors(bus.store)
    if revoke:
        return [monitor.id for monitor in monitors.revoke(ids)]
    chosen = [each for each in monitors.unapproved(ids) if yes or _ask_to_approve(each)]
    monitors.approve(chosen)
    return [monitor.id for monitor in chosen]


def report_trust(as_json: bool | None, names: list[str], *, revoke: bool) -> None:
    done = "revoked" if revoke else "approved"
    output.result(as_json, f"{done.title()} {', '.join(names) or 'nothing'}.", **{done: names})


def trust(
    ids: Annotated[
        list[str] | None, Argument(metavar="[ID]...", help="Else all of this project's.")
    ] = None,
    yes: Annotated[bool, Option("--yes", help="Approve without showing and asking.")] = False,
    revoke: Annotated[bool, Option("--revoke", help="Take the approval back.")] = False,
    as_json: AsJson = None,
) -> None:
    """Approve this project's monitors, as they are now. Only you can, not an agent.

    Example:
      bus watch trust spec-changes
    """
    with Bus() as bus:
        report_trust(as_json, trust_monitors(bus, ids, yes=yes, revoke=revoke), revoke=revoke)


def restart(as_json: AsJson = None) -> None:
    """Give the monitors' runner this shell's environment.

    Example:
      API_TOKEN=... bus watch restart
    """
    from bus.watch.monitors import Monitors

    with Bus() as bus:
        Monitors(bus.store).restart()
    output.result(as_json, "Restarted. It runs for as long as an agent has monitors.")


SUBCOMMANDS = (add, pipe, list_, stop, validate, test, trust, restart)
