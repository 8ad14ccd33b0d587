"""Reading mail, waiting for it, and looking back."""

import sys

from bus import text
from bus.api.messages import MailApi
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
    Wait,
    agent_names,
)
from bus.errors import UsageError
from bus.messages.model import trust_in


def inbox(
    peek: Annotated[bool, Option("--peek", help="Leave it unread.")] = False,
    status: Annotated[
        str | None, Option("--status", metavar="S", help="List mail in this state instead.")
    ] = None,
    open_work: Annotated[
        bool, Option("--open", help="List requests and jobs still to answer instead.")
    ] = False,
    limit: Limit = None,
    wait: Wait = False,
    timeout: Timeout = None,
    me: Me = None,
    as_json: AsJson = None,
) -> int:
    """Read your mail, which marks it as read.

    Example:
      bus inbox --wait --timeout 10m
    """
    wait = wait or timeout is not None
    with MailApi(me=me) as bus:
        if peek or open_work or status not in (None, "new"):
            found, more = [], 0
            for _ in bus.changes(timeout if wait else 0):
                if open_work:
                    found = bus.open_work(limit=limit)
                else:
                    found = bus.peek(status=status or "new", limit=limit)
                    more = bus.unread() - len(found) if status in (None, "new") else 0
                if found or not wait:
                    break
            hint = _more(more) if found else "nothing here"
            output.messages(as_json, found, more=more or None, hint=hint)
        else:
            with bus.read(limit=limit, wait=wait, timeout=timeout) as reading:
                found, more = reading.messages, reading.more
                hint = _more(more) if found else "no new mail; `bus log` shows what was read"
                output.messages(
                    as_json,
                    found,
                    tokens=reading.is_confirmed_by_hook,
                    more=more or None,
                    hint=hint,
                )
    return output.TIMED_OUT if wait and not found else 0


def _more(count: int) -> str | None:
    return f"{count:,} more unread; `bus inbox` reads on" if count > 0 else None


def show(
    number: Annotated[int | None, Argument(metavar="N", help="A message id.")] = None,
    by_id: Annotated[int | None, Option("--id", hidden=True)] = None,
    me: Me = None,
    as_json: AsJson = None,
) -> None:
    """Show a message whole, with its history and replies.

    Example:
      bus show 12
    """
    if (number := by_id if number is None else number) is None:
        raise UsageError("name a message, as in `bus show 12`")
    with MailApi(me=me) as bus:
        message = bus.show(number)
        replies, outlook = bus.replies(message), bus.outlook(message)
    if output.is_json(as_json):
        fields = message.as_json() | (outlook.as_json() if message.status == "new" else {})
        fields |= {"history": message.history, "replies": [reply.as_json() for reply in replies]}
        output.json(trust=trust_in([message, *replies]), message=fields)
    else:
        from bus.cli.terminal import mail as view

        view.story(message, replies, outlook)


def wait(
    ids: Ids = None,
    any_one: Annotated[bool, Option("--any", help="Return when the first has ended.")] = False,
    queue: Annotated[
        str | None, Option("--queue", metavar="Q", help="Wait until this queue is empty.")
    ] = None,
    timeout: Timeout = None,
    me: Me = None,
    as_json: AsJson = None,
) -> int:
    """Wait for replies, outcomes or an empty queue.

    Exits 1 if one failed, expired or was cancelled, and 3 if a question to you cut it short.

    Example:
      bus wait 12 13 14 --timeout 30m
    """
    with MailApi(me=me) as bus:
        return wait_and_print(
            bus, ids or [], as_json, any_one=any_one, queue=queue, timeout=timeout
        )


def wait_and_print(
    bus: MailApi,
    ids: list[int],
    as_json: bool | None,
    *,
    any_one: bool = False,
    queue: str | None = None,
    timeout: str | None = None,
    **fields: object,
) -> int:
    display = None
    if not output.is_json(as_json):
        from bus.cli.terminal import progress as view

        display = view.WaitProgress(bus) if sys.stderr.isatty() else None
    try:
        waited = bus.waiting(
            *ids, any_one=any_one, queue=queue, timeout=timeout, on_progress=display
        )
    finally:
        if display:
            display.close()
    jobs = waited.left_in_queue
    left = text.count(jobs, "job") if jobs else text.ids(waited.pending)
    hints, status = [], 0
    if waited.failed:
        hints, status = [f"{text.ids(waited.failed)} did not succeed; see `bus show N`"], 1
    if waited.interrupted:
        hints.append(f"answer the question with `bus reply`, then wait again for {left}")
        status = output.INTERRUPTED
    elif waited.timed_out:
        hints.append(f"timed out, with {left} still pending")
        status = output.TIMED_OUT
    if waited.unshown:
        hints.append(f"no room for {text.ids(waited.unshown)}; use `bus inbox`, or `bus show N`")
    with waited:
        output.messages(
            as_json,
            waited.messages,
            tokens=waited.is_confirmed_by_hook,
            hint="; ".join(hints) or (None if waited.messages else "done"),
            pending=waited.pending,
            failed=waited.failed,
            left_in_queue=waited.left_in_queue if queue else None,
            **fields,
        )
    return status


def cancel(
    ids: Ids = None,
    queue: OfQueue = None,
    me: Me = None,
    as_json: AsJson = None,
) -> None:
    """Withdraw unread mail, or stop a job.

    Example:
      bus cancel 12
    """
    if not ids and not queue:
        raise UsageError("name what to cancel, as in `bus cancel 12` or `bus cancel --queue Q`")
    with MailApi(me=me) as bus:
        cancelled = bus.cancel(*ids or (), queue=queue)
    output.result(as_json, f"Cancelled {text.ids(cancelled)}.", cancelled=cancelled)


def log(
    follow: Annotated[bool, Option("--follow", "-f", help="Go on as mail is sent.")] = False,
    agent: Annotated[
        str | None,
        Option("--agent", metavar="NAME", help="From or to it.", autocompletion=agent_names),
    ] = None,
    thread: Annotated[
        int | None, Option("--thread", metavar="N", help="The exchange that N is part of.")
    ] = None,
    since: Annotated[str | None, Option("--since", metavar="D", help="Within the last D.")] = None,
    search: Annotated[
        str | None, Option("--search", metavar="WORDS", help="With all these words, in any case.")
    ] = None,
    limit: Annotated[int, Option("--limit", metavar="N", help="The last N.")] = 50,
    me: Me = None,
    as_json: AsJson = None,
) -> None:
    """Show history, changing nothing.

    Example:
      bus log --agent reviewer --since 2h --search migration
    """
    if not as_json:
        from bus.cli.terminal import log as view

    with MailApi(me=me) as bus:
        newest = bus.last_id()
        pages = bus.log_pages(
            agent=agent, thread=thread, since=since, search=search, before=newest + 1, limit=limit
        )
        if as_json:
            output.pages_as_json(pages)
        else:
            view.log(pages, newest)
        if follow:
            for message in bus.follow(agent=agent, thread=thread, search=search, after=newest):
                if as_json:
                    output.messages(True, [message])
                else:
                    view.log_line(message)
