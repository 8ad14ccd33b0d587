"""The commands that start children, and `trust`, which allows their checks."""

import sys
from typing import Any

from bus import hosts
from bus.api.messages import WAKES
from bus.api.whole import Bus
from bus.cli import body_input, output
from bus.cli.commands import read
from bus.cli.options import Annotated, Argument, AsJson, Me, Option, Subject
from bus.errors import UsageError

Cwd = Annotated[str | None, Option("--cwd", metavar="DIR", help="Where the child works.")]
Worktree = Annotated[bool, Option("--worktree", help="Give it its own git worktree and branch.")]
HostName = Annotated[
    str | None,
    Option("--host", metavar="HOST", help=f"The agent to start (default {hosts.DEFAULT})."),
]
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


def _child_options(flags: dict[str, Any]) -> tuple[list[str], Any]:
    """Returns the command's own words, and the options that go to the API."""
    from bus.workers.options import ChildOptions

    # The parser drops the "--", and only its place tells a brief from the host's first argument.
    passed = sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []
    words, cost = flags["words"] or [], flags["max_cost"]
    try:
        dollars = None if cost is None else float(cost.removeprefix("$"))
    except ValueError:
        raise UsageError(f"--max-cost {cost!r} is not an amount; write it as 20 or 2.50") from None
    options = {name: flags[name] for name in ChildOptions.__annotations__ if name in flags}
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
    host: HostName = None,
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
    words: Annotated[
        list[str] | None,
        Argument(metavar="PLAN -- HOST_ARG", help="A Markdown or JSON plan; - for stdin."),
    ] = None,
    queue: Annotated[
        str | None, Option("--queue", metavar="Q", help="The queue to serve, if not the plan's.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the plan's jobs, and stop.")] = False,
    again: Annotated[
        str | None, Option("--again", metavar="KEYS", help="Run these ended jobs again, or all.")
    ] = None,
    mode: Annotated[
        str | None,
        Option(
            "--mode", metavar="sandbox", help="Let children run anything in their host's sandbox."
        ),
    ] = None,
    even_if_failing: Annotated[
        bool, Option("--even-if-failing", help="Start without first running the check.")
    ] = False,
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
    host: HostName = None,
    acp: Acp = None,
    headless: Headless = False,
    timeout: Timeout = None,
    max_cost: MaxCost = None,
    max_tokens: MaxTokens = None,
    me: Me = None,
    as_json: AsJson = None,
) -> int:
    """Start a fresh child for each job of a plan, or of a queue.

    Run it again to go on with a plan. Ctrl-C lets the running children finish. A second one stops
    them, and costs no job a try. [work] in bus.toml holds defaults for these options.

    Example:
      bus work plan.md
      bus work --queue night --max 3 --check test --into night --max-cost 20 --until-empty
    """
    own, options = _child_options(locals())
    if len(own) > 1:
        raise UsageError("name one plan, and put the host's arguments after --")
    from bus.cli import background, pool_view, unattended

    plan = next(iter(own), None)
    content = body_input.read_stdin(8 << 20, "give the plan's path") if plan == "-" else plan
    options |= {"mode": mode, "again": [key.strip() for key in again.split(",")] if again else []}
    with Bus(me=me) as bus:
        if dry_run and content is not None:
            pool_view.preview(bus.preview_plan(content, queue, **options), as_json)
            return 0
        is_a_lead = plan and bus.me.is_session and bus.advice_for_asker() == WAKES
    if dry_run:
        raise UsageError("--dry-run shows a plan; name one")
    options |= {"max": most, "until_empty": until_empty, "even_if_failing": even_if_failing}
    unattended.outlive_its_reader(and_its_terminal=bool(plan or until_empty))
    let_go = background.split() if is_a_lead else None
    with Bus(me=me) as bus, pool_view.shown(bus, as_json, let_go) as show:
        worked = bus.work(queue, plan=content, on_event=show, **options)
    summary = pool_view.summary(worked) + "\nSee `bus review`." * bool(plan and worked.done)
    output.result(as_json, summary, event="end", **worked.as_json())
    return 0 if worked.ok else 1


def resume(
    name: Annotated[str, Argument(metavar="NAME", help="An agent that has exited.")],
    words: Annotated[
        list[str] | None, Argument(metavar="[JOB] -- HOST_ARG", help="A job for it; - for stdin.")
    ] = None,
    subject: Subject = None,
    unchecked: Annotated[
        bool, Option("--unchecked", help="Drop the check, branch and reviewer that it had.")
    ] = False,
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
        resumed = bus.resume(
            name, job, subject=subject, close=close, unchecked=unchecked, **options
        )
        where = f"in tmux window {resumed.window}" if resumed.window else "headless"
        what = f", with job #{resumed.message.id}" if resumed.message else ""
        what += "".join(f" ({remark})" for remark in resumed.remarks)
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
    import re

    from bus.cli.commands import watch

    def agrees(path: str, content: str) -> bool:
        question = (
            "Run these checks, agents and setup? Checks and setup run code that children have "
            "written, in a sandbox as far as this file leaves that on."
            if path.endswith(".toml")
            else "Copy the ignored files that match into each child's worktree?"
        )
        if path.endswith(".toml") and re.search(r"(?m)^\s*\[?\s*work\s*[].=]", content):
            question += (
                " [work] also holds for a pool that an agent starts here, even if it allows more "
                "than that agent may do."
            )
        return yes or watch.ask(f"\n== {path}\n{content}", question)

    with Bus() as bus:
        names = bus.trust(revoke=revoke, agrees=agrees)
        names += watch.trust_monitors(bus, None, yes=yes, revoke=revoke)
    watch.report_trust(as_json, names, revoke=revoke)
