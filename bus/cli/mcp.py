"""The MCP server's command."""

from bus.cli.params import Annotated, Option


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
