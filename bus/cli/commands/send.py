"""`send` and `reply`."""

from bus import text
from bus.api import caller
from bus.api.messages import MailApi
from bus.cli import body_input, output
from bus.cli.options import Annotated, Argument, AsJson, Me, Option, Subject, Token, agent_names
from bus.errors import BusError, UsageError, for_the_log
from bus.messages.model import DRAFT_FIELDS, MAX_BODY, Draft

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

Words = Annotated[
    str | None, Argument(metavar="BODY", help="The body; else --body, else stdin (also -).")
]
Body = Annotated[str | None, Option("--body", metavar="TEXT", help="The body.")]
Key = Annotated[
    str | None, Option("--key", metavar="K", help="A retry with this key gives the same message.")
]
Envelope = Annotated[
    str | None,
    Option("--envelope", metavar="PATH|-", help="JSON whose keys are these flags; a line each."),
]
Doorbell = Annotated[
    bool, Option("--doorbell", help="If nothing else can wake it, type into its tmux pane.")
]
NoVerify = Annotated[bool, Option("--no-verify", hidden=True)]

_ECHO = 200  # An agent pays for its own words again when they come back.
_ECHO_OF_MANY = 10_000
_LISTED = 200


def send(
    words: Words = None,
    to: Annotated[
        list[str] | None,
        Option("--to", metavar="NAME", help="An agent or @group.", autocompletion=agent_names),
    ] = None,
    queue: Annotated[
        str | None, Option("--queue", metavar="Q", help="Make it a job for exactly one worker.")
    ] = None,
    body: Body = None,
    subject: Subject = None,
    kind: Annotated[
        str | None, Option("--kind", metavar="K", help="notify, request, reply or delegate.")
    ] = None,
    reply_to: Annotated[
        int | None, Option("--reply-to", metavar="N", help="The message that this follows.")
    ] = None,
    urgency: Annotated[
        str | None, Option("--urgency", metavar="U", help="high (default), normal, low or quiet.")
    ] = None,
    key: Key = None,
    latest: Annotated[
        str | None, Option("--latest", metavar="K", help="Withdraw your unread mail labelled K.")
    ] = None,
    ttl: Annotated[str | None, Option("--ttl", metavar="D", help="Expire if unread by D.")] = None,
    priority: Annotated[
        int | None, Option("--priority", metavar="N", help="In a queue, higher goes first.")
    ] = None,
    tries: Annotated[
        int | None, Option("--tries", metavar="N", help="Attempts for a job (default 3).")
    ] = None,
    after: Annotated[
        list[int] | None,
        Option("--after", metavar="N", help="Offer the job once job N is done. Repeats."),
    ] = None,
    project: Annotated[
        str | None,
        Option("--project", metavar="DIR", help="Whose job it is, if not this folder's."),
    ] = None,
    wait: Annotated[bool, Option("--wait", help="Ask, and go on as `bus wait`.")] = False,
    timeout: Annotated[
        str | None,
        Option("--timeout", metavar="D", help="For --wait, and for each try of a queue's job."),
    ] = None,
    envelope: Envelope = None,
    doorbell: Doorbell = False,
    no_verify: NoVerify = False,
    me: Me = None,
    as_json: AsJson = None,
) -> int:
    """Send mail to agents, or a job to a queue.

    Example:
      bus send --to reviewer --kind request 'Is PR 12 safe to merge?'
      bus send --queue tests --envelope - < jobs.jsonl
    """
    entries = _entries(send, flags=locals())
    first = next(iter(entries.values()))
    drafts = [_draft(entry) for entry in entries.values()]
    with MailApi(me=first.get("me")) as bus:
        try:
            ids = bus.post_many(drafts)
        except BusError as error:
            if len(drafts) > 1 and error.draft is not None:
                error.args = (f"envelope line {list(entries)[error.draft]}: {error}",)
            raise
        if not first.get("wait"):
            _confirm(bus, ids, as_json, ring=first.get("doorbell", False))
            return 0
        from bus.cli.commands import read

        report = _report(bus, ids, ring=first.get("doorbell", False))
        if not output.is_json(as_json):
            _print(as_json, report | {"hint": None})
        timeout = first.get("timeout")
        return read.wait_and_print(bus, ids, as_json, timeout=timeout, message=report["message"])


def reply(
    number: Annotated[str | None, Argument(metavar="N", help="The message to answer.")] = None,
    words: Words = None,
    to_msg: Annotated[int | None, Option("--to-msg", metavar="N", help="The same as N.")] = None,
    body: Body = None,
    subject: Subject = None,
    fail: Annotated[bool, Option("--fail", help="Report a failure, or decline.")] = False,
    token: Token = None,
    key: Key = None,
    envelope: Envelope = None,
    ignored_to: Annotated[str | None, Option("--to", hidden=True)] = None,
    doorbell: Doorbell = False,
    no_verify: NoVerify = False,
    me: Me = None,
    as_json: AsJson = None,
) -> None:
    """Answer a message's sender, or finish a job.

    Example:
      bus reply 12 'Yes: the migration is reversible.'
    """
    if to_msg is not None and words is None:
        number, words = None, number
    if number is not None and to_msg is None and number.isdecimal():
        to_msg, number = int(number[:30]), None
    entries = list(_entries(reply, flags=locals()).values()) if number is None else []
    if len(entries) != 1 or "to_msg" not in entries[0]:
        raise UsageError("name one message to answer, as in `bus reply 12 'Done.'`")
    [entry] = entries
    with MailApi(me=entry.get("me")) as bus:
        options = {
            name: entry[name] for name in ("subject", "fail", "token", "key") if name in entry
        }
        answer = bus.reply(entry["to_msg"], entry.get("body", ""), **options)
        _confirm(bus, [answer.id], as_json, ring=entry.get("doorbell", False))


def _entries(command: "Callable[..., Any]", flags: "dict[str, Any]") -> "dict[int, dict[str, Any]]":
    """What to send, by envelope line: the command's own arguments by name, over the envelope's."""
    given = {
        name: value for name, value in flags.items() if value is not None and value is not False
    }
    if (body := body_input.choose(flags["words"], flags["body"])) is not None:
        given["body"] = body
    is_stdin_spare = flags["envelope"] != "-" and flags["words"] != "-"
    if is_stdin_spare and (body is not None or flags["envelope"] is not None):
        body_input.tell_if_stdin_is_unread()
    if flags["envelope"] is None:
        is_addressed = given.keys() & {"to", "queue", "to_msg"}
        if body is None and is_addressed:
            given["body"] = body_input.from_stdin()
        return {1: given}
    from bus.cli import envelopes

    with MailApi() as bus:
        session = caller.session_agent(bus.store)
    found = envelopes.read(flags["envelope"], command, session)
    entries = {line: fields | given for line, fields in found.items()}
    for line, fields in found.items():
        if "after" in fields and "after" in given:  # Neither may be dropped.
            entries[line]["after"] = fields["after"] + given["after"]
    for flag in ("wait", "doorbell"):
        if len({entry.get(flag, False) for entry in entries.values()}) > 1:
            raise UsageError(f"only some envelope lines have {flag!r}; give --{flag} for them all")
    if len({entry.get("me") for entry in entries.values()}) > 1:
        raise UsageError("the envelope's lines have different senders; send each one's separately")
    return entries


def _draft(entry: "dict[str, Any]") -> Draft:
    draft = Draft(body="").but(**{k: v for k, v in entry.items() if k in DRAFT_FIELDS})
    if entry.get("wait") and not draft.queue:
        text.milliseconds(draft.timeout or 0, "timeout")  # Refused now, before anything is stored.
        draft.kind, draft.timeout = draft.kind or "request", None
    return draft


def _confirm(bus: MailApi, ids: list[int], as_json: bool | None, *, ring: bool) -> None:
    """Prints the report. The mail is stored, so no failure here may make a caller send it again."""
    try:
        _print(as_json, _report(bus, ids, ring=ring))
    except Exception as error:
        output.remark(f"stored {text.ids(ids)}, but could not report it: {for_the_log(error)}")
        output.discard()


def _report(bus: MailApi, ids: list[int], *, ring: bool) -> "dict[str, Any]":
    is_agent = bus.me.is_session
    listed: list[dict[str, Any]] = []
    rings = []
    for message_id in ids[: _LISTED if len(ids) <= _LISTED or ring else 1]:
        [message] = bus.stored([message_id])  # One at a time, since each can be 1 MiB.
        fields = message.as_json() | bus.outlook(message).as_json()
        if len(message.body) > (_ECHO if is_agent else _ECHO_OF_MANY if ids[1:] else MAX_BODY):
            fields |= {"body": message.body[:_ECHO], "body_cut": True}
        if ring:
            rings.append(bus.ring(message))
            fields |= {"next": "wake", "detail": "stored; it woke"} if rings[-1]["rung"] else {}
        if is_agent:  # It knows where it is and what it has said, and would pay for the words.
            fields = {
                name: each for name, each in fields.items() if name not in ("project", "report")
            }
        listed.append(fields)
    asks = is_agent and listed[0]["kind"] in ("request", "delegate")
    return {
        "message": listed[0],
        "messages": listed if 1 < len(ids) <= _LISTED else None,
        "ids": ids if len(ids) > 1 else None,
        "doorbell": rings[0] if rings else None,
        "hint": bus.advice_for_asker(ids[0]) if asks else None,
    }


def _print(as_json: bool | None, report: "dict[str, Any]") -> None:
    shown = report["messages"] or [report["message"]]
    lines = [f"#{message['id']} {message['detail']}" for message in shown[:20]]
    if (unshown := len(report.get("ids") or ()) - len(lines)) > 0:
        lines.append(f"and {unshown:,} more")
    if report["doorbell"] and not report["doorbell"]["rung"]:
        lines.append(f"doorbell: {report['doorbell']['reason']}")
    output.result(as_json, "\n".join(filter(None, [*lines, report["hint"]])), **report)
