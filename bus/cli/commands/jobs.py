"""Claims, jobs and reservations."""

from bus import text
from bus.api.jobs import WorkApi
from bus.cli import output
from bus.cli.options import (
    Annotated,
    Argument,
    AsJson,
    Ids,
    Limit,
    Me,
    OfQueue,
    Option,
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
    with WorkApi(me=me) as bus:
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
    with WorkApi(me=me) as bus:
        acked = bus.ack(*ids or (), *map(int, words), fail=fail, token=token)
    status = "failed" if fail else "done"
    output.result(as_json, f"Marked {text.ids(acked)} as {status}.", status=status, acked=acked)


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
    with WorkApi(me=me) as bus:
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
    with WorkApi(me=me) as bus:
        made = bus.retry(*ids or (), queue=queue)
    output.result(as_json, f"Offered {text.ids(made)}.", ids=made)


def jobs(
    queue: Annotated[str | None, Option("--queue", metavar="Q", help="Only this queue's.")] = None,
    since: Annotated[
        str | None, Option("--since", metavar="D", help="Leave out those that ended before.")
    ] = None,
    limit: Annotated[int, Option("--limit", metavar="N", help="The last N in each state.")] = 20,
    me: Me = None,
    as_json: AsJson = None,
) -> None:
    """Show open and recent jobs, with their results, costs and totals.

    Example:
      bus jobs --since 12h
    """
    with WorkApi(me=me) as bus:
        found = bus.jobs(limit=limit, queue=queue, since=since)
    if as_json:
        output.json(trust=PEER_DATA, **found.as_json())
    else:
        from bus.cli.terminal import jobs as view

        view.jobs(found)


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
    with WorkApi(me=me) as bus:
        held = bus.reserve(*patterns, ttl=ttl) if patterns else bus.reservations()
    words = "\n".join(f"{one.holder} holds {one.pattern}" for one in held) or "Nothing is reserved."
    output.result(as_json, words, reservations=[one.as_json() for one in held])


def release(patterns: Patterns = None, me: Me = None, as_json: AsJson = None) -> None:
    """Release reservations; with none named, all of yours.

    Example:
      bus release fix-the-build
    """
    with WorkApi(me=me) as bus:
        released = bus.release(*patterns or ())
    output.result(as_json, f"Released {', '.join(released) or 'nothing'}.", released=released)
