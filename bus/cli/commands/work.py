"""The commands that start children, and `trust`, which allows their checks."""

import sys
from typing import Any

from bus import hosts
from bus.api import Bus
from bus.cli import body_input, output
from bus.cli.commands import read
from bus.cli.options import Annotated, Argument, AsJson, Me, Option, Subject
from bus.errors import UsageError

Cwd = Annotated[str | None, Option("--cwd", metavar="DIR", help="Where the child works.")]
Worktree = Annotated[bool, Option("--worktree", help="Give it its own git worktree and branch.")]
HostName = Annotated[str, Option("--host", metavar="HOST", help="The agent to start.")]
Acp = Annotated[
    str | None,
    Option("--acp", metavar="COMMAND", help="Or any ACP agent: from bus.toml, or a command."),
]
Timeout = Annotated[
    str | None, Option("--timeout", metavar="D", help="End a try that takes longer.")
]
Headless = Annotated[bool, Option("--headless", help="No terminal; the default without tmux.")]
Base = Annotated[str | None, Option("--base", metavar="REF", help="Where its worktree starts.")]
Check = Annotated[
    str | None,
    Option(
        "--check", metavar="CHECK", help="Done only if this passes: from bus.toml, or a command."
    ),
]
Into = Annotated[str | None, Option("--into", metavar="BRANCH", help="Land finished work there.")]
MaxCost = Annotated[
    str | None, Option("--max-cost", metavar="USD", help="For all these children, and theirs.")
]
MaxTokens = Annotated[int | None, Option("--max-tokens", metavar="N", help="The same, in tokens.")]
NoSandbox = Annotated[
    bool, Option("--no-sandbox", help="Run the check and setup with your own rights.")
]
Review = Annotated[
    str | None,
    Option("--review", metavar="HOST", help="Done only if a second agent approves: or acp:NAME."),
]

_SHARED = (
    *("cwd", "worktree", "host", "acp", "timeout", "headless"),
    *("base", "check", "into", "max_tokens", "review"),
)


def _child_options(flags: dict[str, Any]) -> tuple[list[str], Any]:
    """Returns the command's own words, and the options that go to the API."""
    # The parser drops the "--", and only its place tells a brief from the host's first argument.
    passed = sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []
    words, cost = flags["words"] or [], flags["max_cost"]
    try:
        dollars = None if cost is None else float(cost.removeprefix("$"))
    except ValueError:
        raise UsageError(f"--max-cost {cost!r} is not an amount; write it as 20 or 2.50") from None
    options = {name: flags[name] for name in _SHARED if name in flags}
    return words[: len(words) - len(passed)], options | {
        "max_cost": dollars,
        "host_arguments": passed,
        "sandbox": not flags["no_sandbox"],
    }


def delegate(
    words: Annotated[
        list[str] | None,
        Argument(metavar="BRIEF -- HOST_ARG", help="The job; else --body, else stdin."),
    ] = None,
    name: Annotated[str | None, Option("--name", metavar="KID", help="The child's name.")] = None,
    body: Annotated[str | None, Option("--body", metavar="TEXT", help="The brief.")] = None,
    subject: Subject = None,
    retry: Annotated[
        int | None, Option("--retry", metavar="N", help="Run this failed child's job again.")
    ] = None,
    cwd: Cwd = None,
    worktree: Worktree = False,
    base: Base = None,
    check: Check = None,
    into: Into = None,
    review: Review = None,
    no_sandbox: NoSandbox = False,
    host: HostName = hosts.DEFAULT,
    acp: Acp = None,
    headless: Headless = False,
    timeout: Timeout = None,
    max_cost: MaxCost = None,
    max_tokens: MaxTokens = None,
    wait: Annotated[bool, Option("--wait", help="Go on as `bus wait`.")] = False,
    close: Annotated[bool, Option("--close", help="End the child when its job ends.")] = False,
    me: Me = None,
    as_json: AsJson = None,
) -> int:
    """Start a child agent with a job.

    Exactly one outcome comes back as mail: its reply, or why there is none.

    Example:
      bus delegate --name docs --worktree 'Update the API docs.' -- --model sonnet
      bus delegate --name fix --check test --into fixes --headless 'Fix issue 12.'
    """
    own, options = _child_options(locals())
    if len(own) > 1:
        raise UsageError("quote the brief as one argument, and put the host's arguments after --")
    if name is None and retry is None:
        raise UsageError("the child needs a name; add --name KID")
    brief = body_input.choose(own[0] if own else None, body)
    if brief is not None and own != ["-"]:
        body_input.tell_if_stdin_is_unread()
    if brief is None and retry is None:
        brief = body_input.from_stdin()
        if options["host_arguments"] and not brief.strip():
            raise UsageError(
                "there is no brief, and what follows -- is for the host; put it before"
            )
    with Bus(me=me) as bus:
        started = bus.delegate(name, brief, subject=subject, close=close, retry=retry, **options)
        job, child = started.message, started.child
        advice = None if wait else bus.advice_for_asker()
        hint = "; ".join(filter(None, [*started.remarks, advice])) or None
        where = f"in tmux window {child.window}" if child.window else "headless"
        where += f", on {child.branch}" if child.branch else ""
        fields: Any = {"message": job.as_json(), "child": child.as_json()}
        if not wait or not output.is_json(as_json):
            summary = f"#{job.id} is with {job.to_name}, {where}" + (f"; {hint}" if hint else "")
            output.result(as_json, summary, hint=hint, **fields)
        elif hint:
            output.remark(hint)
        return read.wait_and_print(bus, [job.id], as_json, **fields) if wait else 0


def work(
    queue: Annotated[str, Option("--queue", metavar="Q", help="The queue to serve.")],
    words: Annotated[
        list[str] | None, Argument(metavar="-- HOST_ARG", help="For each child's host.")
    ] = None,
    most: Annotated[
        int | None, Option("--max", metavar="N", help="How many children work at once (default 3).")
    ] = None,
    until_empty: Annotated[
        bool, Option("--until-empty", help="End when no job is running or can become ready.")
    ] = False,
    cwd: Cwd = None,
    worktree: Worktree = False,
    base: Base = None,
    check: Check = None,
    into: Into = None,
    review: Review = None,
    no_sandbox: NoSandbox = False,
    host: HostName = hosts.DEFAULT,
    acp: Acp = None,
    headless: Headless = False,
    timeout: Timeout = None,
    max_cost: MaxCost = None,
    max_tokens: MaxTokens = None,
    me: Me = None,
    as_json: AsJson = None,
) -> int:
    """Start a fresh child for each of a queue's jobs.

    Ctrl-C lets the running children finish. A second one stops them, and costs no job a try.

    Example:
      bus work --queue night --max 3 --check test --into night --max-cost 20 --until-empty
    """
    own, options = _child_options(locals())
    if own:
        raise UsageError("a pool takes its jobs from --queue; put the host's arguments after --")
    from bus.cli import pool_view

    with Bus(me=me) as bus, pool_view.shown(bus, queue, as_json) as show:
        worked = bus.work(queue, max=most, until_empty=until_empty, on_event=show, **options)
    output.result(as_json, pool_view.summary(worked), event="end", **worked.as_json())
    return 0 if worked.ok else 1


def resume(
    name: Annotated[str, Argument(metavar="NAME", help="An agent that has exited.")],
    words: Annotated[
        list[str] | None, Argument(metavar="[JOB] -- HOST_ARG", help="A job for it; - for stdin.")
    ] = None,
    subject: Subject = None,
    check: Check = None,
    into: Into = None,
    review: Review = None,
    no_sandbox: NoSandbox = False,
    headless: Headless = False,
    timeout: Timeout = None,
    max_cost: MaxCost = None,
    max_tokens: MaxTokens = None,
    wait: Annotated[bool, Option("--wait", help="Go on as `bus wait`.")] = False,
    close: Annotated[bool, Option("--close", help="End it again when its job ends.")] = False,
    me: Me = None,
    as_json: AsJson = None,
) -> int:
    """Start an exited agent again, in its conversation and folder. It reads the mail that waited.

    Example:
      bus resume reviewer 'Look at the fixes to PR 12.'
    """
    own, options = _child_options(locals())
    if len(own) > 1 or ((wait or close) and not own):
        raise UsageError("give the job as one quoted argument; --wait and --close need one")
    job = body_input.from_stdin() if own == ["-"] else next(iter(own), None)
    with Bus(me=me) as bus:
        resumed = bus.resume(name, job, subject=subject, close=close, **options)
        where = f"in tmux window {resumed.window}" if resumed.window else "headless"
        what = f", with job #{resumed.message.id}" if resumed.message else ""
        if not wait or not output.is_json(as_json):
            summary = f"{resumed.name} is starting {where}{what}; {resumed.unread:,} unread."
            output.result(as_json, summary, **resumed.as_json())
        if wait and resumed.message:
            return read.wait_and_print(
                bus, [resumed.message.id], as_json, message=resumed.message.as_json()
            )
        return 0


def trust(
    yes: Annotated[bool, Option("--yes", help="Approve without showing and asking.")] = False,
    revoke: Annotated[bool, Option("--revoke", help="Take the approval back.")] = False,
    as_json: AsJson = None,
) -> None:
    """Approve this project's bus.toml, .worktreeinclude and monitors. Only you can, not an agent.

    Example:
      bus trust --yes
    """
    from bus.cli.commands import watch

    def agrees(path: str, content: str) -> bool:
        question = (
            "Run these checks, agents and setup? Checks and setup run code that children have "
            "written, in a sandbox as far as this file leaves that on."
            if path.endswith(".toml")
            else "Copy the ignored files that match into each child's worktree?"
        )
        return yes or watch.ask(f"\n== {path}\n{content}", question)

    with Bus() as bus:
        names = bus.trust(revoke=revoke, agrees=agrees)
        names += watch.trust_monitors(bus, None, yes=yes, revoke=revoke)
    watch.report_trust(as_json, names, revoke=revoke)
