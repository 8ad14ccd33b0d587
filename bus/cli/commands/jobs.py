"""Claims, jobs, delegation and reservations."""

from bus import hosts, text
from bus.api import Bus
from bus.cli import body_input, output
from bus.cli.options import (
    Annotated,
    Argument,
    AsJson,
    Ids,
    Limit,
    Me,
    OfQueue,
    Option,
    Subject,
    Timeout,
    Token,
    Wait,
)
from bus.errors import UsageError
from bus.messages.model import PEER_DATA

Patterns = Annotated[
    list[str] | None, Argument(metavar="PATH", help="Files, folders, globs or plain labels.")
]


def claim(
    queue: Annotated[
        str | None, Option("--queue", metavar="Q", help="Take this queue's next job instead.")
    ] = None,
    limit: Limit = None,
    lease: Annotated[
        str | None, Option("--lease", metavar="D", help="Offer it again after D (default 5m).")
    ] = None,
    wait: Wait = False,
    timeout: Timeout = None,
    me: Me = None,
    as_json: AsJson = None,
) -> int:
    """Lease your new mail or a queue's job, until `ack`.

    Example:
      bus claim --queue tests --wait
    """
    wait = wait or timeout is not None
    with Bus(me=me) as bus:
        claimed = bus.claim(queue, limit=limit, lease=lease, wait=wait, timeout=timeout)
    output.messages(as_json, claimed, tokens=True, hint=None if claimed else "nothing to claim")
    return output.TIMED_OUT if wait and not claimed else 0


def ack(
    ids: Ids = None,
    listed: Annotated[str | None, Option("--ids", metavar="N,N", help="The same as N...")] = None,
    fail: Annotated[bool, Option("--fail", help="Mark it as failed.")] = False,
    token: Token = None,
    me: Me = None,
    as_json: AsJson = None,
) -> None:
    """Finish what you have claimed.

    Example:
      bus ack 12 --token 5f3a09c1
    """
    words = (listed or "").replace(",", " ").split()
    if not (ids or words) or not all(word.isdecimal() and len(word) < 19 for word in words):
        raise UsageError("give the ids to finish, as in `bus ack 12 13` or `bus ack --ids 12,13`")
    with Bus(me=me) as bus:
        acked = bus.ack(*ids or (), *map(int, words), fail=fail, token=token)
    status = "failed" if fail else "done"
    output.result(as_json, f"Marked {output.ids(acked)} as {status}.", status=status, acked=acked)


def renew(
    number: Annotated[int, Argument(metavar="N", help="A message that you hold.")],
    lease: Annotated[str, Option("--lease", metavar="D", help="How long from now.")] = "5m",
    token: Token = None,
    me: Me = None,
    as_json: AsJson = None,
) -> None:
    """Extend a lease.

    Example:
      bus renew 12 --lease 10m
    """
    with Bus(me=me) as bus:
        until = bus.renew(number, lease=lease, token=token).lease_until
        left = None if until is None else until - bus.store.tick
    words = "while you live" if left is None else f"for {text.span(left)}"
    output.result(as_json, f"#{number} is yours {words}.", renewed=number, lease_ms=left)


def retry(
    ids: Ids = None,
    queue: OfQueue = None,
    me: Me = None,
    as_json: AsJson = None,
) -> None:
    """Offer failed jobs again, as new jobs.

    Example:
      bus retry --queue tests
    """
    if not ids and not queue:
        raise UsageError("name what to retry, as in `bus retry 12` or `bus retry --queue Q`")
    with Bus(me=me) as bus:
        made = bus.retry(*ids or (), queue=queue)
    output.result(as_json, f"Offered {output.ids(made)}.", ids=made)


def delegate(
    name: Annotated[str, Option("--name", metavar="KID", help="The child's name.")],
    words: Annotated[
        list[str] | None,
        Argument(metavar="BRIEF -- HOST_ARG", help="The job; else --body, else stdin."),
    ] = None,
    body: Annotated[str | None, Option("--body", metavar="TEXT", help="The brief.")] = None,
    subject: Subject = None,
    cwd: Annotated[str | None, Option("--cwd", metavar="DIR", help="Where it works.")] = None,
    worktree: Annotated[
        bool, Option("--worktree", help="Give it its own git worktree and branch.")
    ] = False,
    host: Annotated[
        str, Option("--host", metavar="HOST", help="The agent to start.")
    ] = hosts.DEFAULT,
    timeout: Annotated[
        str | None, Option("--timeout", metavar="D", help="Fail the job if it takes longer.")
    ] = None,
    wait: Annotated[bool, Option("--wait", help="Go on as `bus wait`.")] = False,
    close: Annotated[bool, Option("--close", help="End the child when its job ends.")] = False,
    me: Me = None,
    as_json: AsJson = None,
) -> int:
    """Start a child agent in tmux, with a job.

    Exactly one outcome comes back as mail: its reply, or why there is none.

    Example:
      bus delegate --name docs --worktree 'Update the API docs.' -- --model sonnet
    """
    import sys

    # The parser drops the "--", and only its place tells a brief from the host's first argument.
    passed = sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []
    own = (words or [])[: len(words or []) - len(passed)]
    if len(own) > 1:
        raise UsageError("quote the brief as one argument, and put the host's arguments after --")
    brief = body_input.choose(own[0] if own else None, body)
    if brief is not None and own != ["-"]:
        body_input.tell_if_stdin_is_unread()
    brief = body_input.from_stdin() if brief is None else brief
    if passed and not brief.strip():
        raise UsageError("there is no brief, and what follows -- is for the host; put it before")
    with Bus(me=me) as bus:
        started = bus.delegate(
            name,
            brief,
            subject=subject,
            cwd=cwd,
            worktree=worktree,
            host=host,
            timeout=timeout,
            close=close,
            host_arguments=passed,
        )
        job, child = started.message, started.child
        advice = None if wait else bus.advice_for_asker()
        hint = "; ".join(filter(None, [*started.remarks, advice])) or None
        where = f"tmux window {child.window}" + (f", on {child.branch}" if child.branch else "")
        fields = {"message": job.as_json(), "child": child.as_json()}
        if not wait or not output.is_json(as_json):
            summary = f"#{job.id} is with {name}, in {where}" + (f"; {hint}" if hint else "")
            output.result(as_json, summary, hint=hint, **fields)
        if not wait:
            return 0
        from bus.cli.commands import read

        return read.wait_and_print(bus, [job.id], as_json, **fields)  # type: ignore[arg-type]


def jobs(
    limit: Annotated[int, Option("--limit", metavar="N", help="The last N in each state.")] = 20,
    me: Me = None,
    as_json: AsJson = None,
) -> None:
    """Show open and recent jobs, and each queue's totals.

    Example:
      bus jobs --json
    """
    with Bus(me=me) as bus:
        found = bus.jobs(limit=limit)
    if as_json:
        output.json(trust=PEER_DATA, **found.as_json())
    else:
        from bus.cli import terminal

        terminal.jobs(found)


def reserve(
    patterns: Patterns = None,
    ttl: Annotated[str | None, Option("--ttl", metavar="D", help="Release after D.")] = None,
    me: Me = None,
    as_json: AsJson = None,
) -> None:
    """Reserve files or labels; with none, list what is reserved.

    Example:
      bus reserve 'src/auth/**' fix-the-build --ttl 1h
    """
    with Bus(me=me) as bus:
        held = bus.reserve(*patterns, ttl=ttl) if patterns else bus.reservations()
    words = "\n".join(f"{one.holder} holds {one.pattern}" for one in held) or "Nothing is reserved."
    output.result(as_json, words, reservations=[one.as_json() for one in held])


def release(patterns: Patterns = None, me: Me = None, as_json: AsJson = None) -> None:
    """Release reservations; with none named, all of yours.

    Example:
      bus release fix-the-build
    """
    with Bus(me=me) as bus:
        released = bus.release(*patterns or ())
    output.result(as_json, f"Released {', '.join(released) or 'nothing'}.", released=released)
