"""Share mail with other machines, through a NATS server.

Example:
  bus link run nats://localhost --as laptop --token-file ~/.config/bus/token
  bus send --to reviewer@buildbox 'PR 12 is ready'
"""

import sys

from bus import text
from bus.api.whole import Bus
from bus.cli import output
from bus.cli.options import Annotated, Argument, AsJson, Option
from bus.errors import BusError
from bus.link import status as link_status


def _file(flag: str, about: str) -> Option:
    return Option(flag, metavar="FILE", help=about)


def run(
    server: Annotated[str, Argument(metavar="URL", help="A JetStream server: nats://HOST[:PORT].")],
    name: Annotated[str, Option("--as", metavar="MACHINE", help="This machine's name.")],
    creds: Annotated[str | None, _file("--creds", "A NATS .creds file.")] = None,
    nkey: Annotated[str | None, _file("--nkey", "Holds a user's nkey seed.")] = None,
    token_file: Annotated[str | None, _file("--token-file", "Holds the server's token.")] = None,
    user: Annotated[str | None, Option("--user", metavar="NAME", help="A server's user.")] = None,
    password_file: Annotated[str | None, _file("--password-file", "Holds its password.")] = None,
    ca: Annotated[str | None, _file("--ca", "The authority of the server's certificate.")] = None,
    cert: Annotated[str | None, _file("--cert", "A client certificate.")] = None,
    key: Annotated[str | None, _file("--key", "That certificate's key.")] = None,
    afresh: Annotated[
        bool, Option("--afresh", help="Take the name from a bus that is gone, or rename this one.")
    ] = False,
) -> None:
    """Carry mail to and from other machines, until stopped.

    Off loopback it needs credentials, and always uses TLS.

    Example:
      bus link run nats://hub.example --as laptop --token-file ~/.config/bus/token
    """
    try:
        from bus.link import credentials, service
    except ModuleNotFoundError as missing:
        raise BusError(
            f"`bus link run` needs {missing.name}; reinstall bus with its `link` extra, "
            "as in `uv tool install '.[acp,link,mcp]'`"
        ) from None
    access = credentials.checked(
        server,
        creds=creds,
        nkey=nkey,
        token_file=token_file,
        user=user,
        password_file=password_file,
        ca=ca,
        cert=cert,
        key=key,
    )
    files = [file for file in (creds, nkey, token_file, password_file, ca, cert, key) if file]
    with Bus() as bus:
        service.Link(bus.store, access, name, afresh=afresh, say=_remark, files=files).run()


def _remark(words: str) -> None:
    print("bus link:", text.line(words, 1000), file=sys.stderr, flush=True)


def status(as_json: AsJson = None) -> None:
    """Show the connection, the other machines and the backlog.

    Example:
      bus link status --text
    """
    with Bus() as bus:
        found = link_status.current(bus.store)
    if output.is_json(as_json):
        output.json(**found.as_json())
    elif found.state == "unlinked":
        output.line("This bus has never been linked; see `bus link run --help`.")
    else:
        from bus.cli.terminal import findings as view

        view.findings(list(found.findings()))


def forget(
    machine: Annotated[str, Argument(metavar="MACHINE", help="One from `bus link status`.")],
    as_json: AsJson = None,
) -> None:
    """Give up on a machine that is gone, failing the mail that waits for it.

    Example:
      bus link forget sandbox
    """
    from bus.link import forgetting

    with Bus() as bus:
        failed = forgetting.forget(bus.store, machine)
    output.result(as_json, f"Forgot {machine}, and failed {text.ids(failed)}.", failed=failed)


SUBCOMMANDS = (run, status, forget)
