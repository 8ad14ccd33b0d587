"""`Annotated`, `Argument` and `Option` for command signatures, without importing typer.

Importing typer takes several times as long as a send. So at run time these only record what a
signature says: `app` hands that to typer, and `fast_parser` reads it directly.
"""

TYPE_CHECKING = False


class Declared:
    """The arguments of a call to `typer.Argument` or `typer.Option`."""

    def __init__(self, *flags: str, **settings: object) -> None:
        self.flags, self.settings = flags, settings


class Argument(Declared):
    pass


class Option(Declared):
    pass


if TYPE_CHECKING:
    from typing import Annotated as Annotated
else:

    class Annotated:
        def __class_getitem__(cls, type_and_declaration):
            return type_and_declaration


def agent_names(incomplete: str) -> list[str]:
    """For shell completion."""
    from bus.api.whole import Bus
    from bus.errors import BusError

    try:
        with Bus() as bus:
            known = bus.agents(everyone=True)
    except BusError:
        return []
    groups = {f"@{group}" for agent in known for group in agent.groups}
    names = ["human", *(agent.name for agent in known), "@all", "@project", *sorted(groups)]
    return [name for name in names if name.casefold().startswith(incomplete.casefold())]


Me = Annotated[
    str | None,
    Option("--me", "--from", metavar="NAME", help="Act as this agent.", autocompletion=agent_names),
]
AsJson = Annotated[
    bool | None,
    Option("--json/--text", help="Force one line of JSON, or text.", show_default=False),
]
Ids = Annotated[list[int] | None, Argument(metavar="N", help="Message ids.")]
OfQueue = Annotated[str | None, Option("--queue", metavar="Q", help="All such jobs of this queue.")]
Limit = Annotated[int | None, Option("--limit", metavar="N", help="At most this many.")]
Wait = Annotated[bool, Option("--wait", help="Block until there is something.")]
Timeout = Annotated[
    str | None, Option("--timeout", metavar="D", help="Stop waiting after D, and exit 124.")
]
Token = Annotated[
    str | None,
    Option("--token", metavar="T", help="From `claim`; tells apart workers that share a name."),
]
Subject = Annotated[str | None, Option("--subject", metavar="TEXT", help="One line.")]
