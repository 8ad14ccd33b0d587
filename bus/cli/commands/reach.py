"""Reaching an agent from any terminal: `peek`, `attach`, `approve` and `deny`."""

import os

from bus import text
from bus.api.whole import Bus
from bus.cli import output
from bus.cli.options import Annotated, Argument, AsJson, Option, agent_names
from bus.errors import UsageError
from bus.messages.model import PEER_DATA

Name = Annotated[str, Argument(metavar="NAME", help="The agent.", autocompletion=agent_names)]


def peek(
    name: Name,
    screen: Annotated[bool, Option("--screen", help="Add what its tmux pane shows.")] = False,
    follow: Annotated[bool, Option("--follow", help="Print it again at each change.")] = False,
    as_json: AsJson = None,
) -> None:
    """Show what an agent is doing. It costs that agent no turn.

    Example:
      bus peek reviewer --follow
    """
    last = None
    with Bus() as bus:
        for _ in bus.changes():
            if (seen := bus.peek_at(name, screen=screen)) != last:
                words = ("\n" if last else "") + seen.in_words()
                output.result(as_json, words, trust=PEER_DATA, **seen.as_json())
            if not follow or (last := seen).state == "exited":
                return


def attach(name: Name) -> None:
    """Take this terminal to an agent's tmux window.

    Example:
      bus attach reviewer
    """
    with Bus() as bus:
        command = bus.attach(name)
    if "attach-session" in command:
        os.environ.pop("TMUX", None)  # Or tmux refuses to attach from inside another server.
    os.execvp(command[0], command)


def approve(
    number: Annotated[
        int | None, Argument(metavar="N", help="A dialog's notice, a held message, or a job.")
    ] = None,
    always: Annotated[
        bool, Option("--always", help="For held mail: let all between that pair through.")
    ] = False,
    as_json: AsJson = None,
) -> None:
    """List what waits for your permission, or give it. Only you can, not an agent.

    Example:
      bus approve
      bus approve 12
    """
    if always and number is None:
        raise UsageError("--always needs a held message's number; `bus approve` lists them")
    with Bus() as bus:
        if number is not None:
            given = bus.approve(number, always=always)
            output.result(
                as_json, f"Approved {_in_words(given.as_json())}", approved=given.as_json()
            )
            return
        waiting = [each.as_json() for each in bus.approvals()]
    step = "\n`bus approve N` allows one, and `bus deny N WHY` refuses it."
    words = "\n".join(map(_in_words, waiting)) + step if waiting else "Nothing waits for you."
    output.result(as_json, words, trust=PEER_DATA if waiting else None, waiting=waiting)


def deny(
    number: Annotated[
        int, Argument(metavar="N", help="A dialog's notice, a held message, or a job.")
    ],
    why: Annotated[str | None, Argument(metavar="WHY", help="The agent is told this.")] = None,
    as_json: AsJson = None,
) -> None:
    """Refuse a dialog's call, held mail or a job's work. Only you can, not an agent.

    Example:
      bus deny 12 'Use the staging database.'
    """
    with Bus() as bus:
        refused = bus.deny(number, why).as_json()
    output.result(as_json, f"Denied {_in_words(refused)}", denied=refused)


def _in_words(approval: dict[str, object]) -> str:
    what = f"writes to {approval['to']}" if approval["to"] else f"asks, in job #{approval['job']}"
    what = "has handed in" if approval["kind"] == "work" else what
    head = text.line(f"#{approval['id']}: {approval['agent']} {what}:")
    return head + "\n" + text.quoted(f"{approval['words']}")
