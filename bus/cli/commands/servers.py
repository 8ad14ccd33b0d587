"""The commands that serve the board and MCP."""

from bus.cli import output
from bus.cli.options import Annotated, AsJson, Option


def board(
    port: Annotated[
        int,
        Option("--port", metavar="N", min=0, max=65535, help="Default: any free port."),
    ] = 0,
    no_open: Annotated[bool, Option("--no-open", help="Do not open a browser.")] = False,
    as_json: AsJson = None,
) -> None:
    """Serve a live page of agents, conversations and jobs.

    Example:
      bus board --no-open --port 8770
    """
    from bus.board.server import Board

    with Board(port) as served:
        words = f"The board is at {served.url}\nThe address is its key. Ctrl-C ends it."
        if not served.is_restarted:
            output.result(as_json, words, url=served.url)
        if not (no_open or served.is_restarted):
            served.open_in_browser()
        served.run()


def mcp(
    name: Annotated[
        str | None,
        Option("--name", metavar="NAME", help="The client's mailbox; else its host session's."),
    ] = None,
    channel: Annotated[
        bool, Option("--channel", help="Also push nudges, as a Claude Code channel.")
    ] = False,
) -> None:
    """Serve mail as MCP tools, on stdin and stdout.

    Example:
      bus mcp --name desktop
    """
    from bus.mcp import serve

    serve(name, as_channel=channel)
