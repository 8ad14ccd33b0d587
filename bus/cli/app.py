"""The typer application, built from the command functions: help, completion and usage errors."""

import inspect
from collections.abc import Callable
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from bus import cli
from bus.cli import fast_parser, options
from bus.errors import UsageError

HELP = """\b
A durable mailbox, work queue and doorbell for coding agents.
Example: bus send --to reviewer --wait 'Is PR 12 safe to merge?'
"""

_START_HERE = ("install", "list", "send", "work", "board")
_BY_TASK = {
    "Read and answer mail": "inbox, reply, wait, show, log, unread",
    "Hand out jobs": "delegate, jobs, cancel, retry, trust",
    "See a night's work": "review, reject",
    "Do a queue's jobs": "join, leave, claim, renew, ack",
    "Reach an agent": "peek, attach, resume, approve, deny",
    "Name yourself": "whoami, register",
    "Share files": "reserve, release",
    "Get mail from outside": "watch, link",
    "Look after bus": "doctor, backup, restore, gc, uninstall",
}
_RUN_BY_PROGRAMS = ("init", "monitor", "mcp")
"""Left out of the help, and of completion."""


class _TopCommand(TyperGroup):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Lists the commands by task, and only then the options."""
        first = [(name, self.commands[name].get_short_help_str(80)) for name in _START_HERE]
        flags = [row for each in self.get_params(ctx) if (row := each.get_help_record(ctx))]
        for title, rows in (
            ("Start here", first),
            ("By task (`bus COMMAND --help` explains each)", list(_BY_TASK.items())),
            ("Options", flags),
        ):
            with formatter.section(title):
                formatter.write_dl(rows)


def _for_typer(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a command in a signature that holds typer's own declarations."""

    def call(**arguments: Any) -> Any:
        return function(**arguments)

    for name, (kind, declared) in fast_parser.declarations(function).items():
        make: Any = typer.Option if isinstance(declared, options.Option) else typer.Argument
        call.__annotations__[name] = Annotated[kind, make(*declared.flags, **declared.settings)]
    signature = inspect.signature(function)
    call.__signature__ = signature.replace(  # type: ignore[attr-defined]
        parameters=[
            parameter.replace(annotation=call.__annotations__[name])
            for name, parameter in signature.parameters.items()
        ]
    )
    return call


def add(app: typer.Typer, function: Callable[..., Any]) -> None:
    name = function.__name__.rstrip("_")
    app.command(name, hidden=name in _RUN_BY_PROGRAMS, **_help(function))(_for_typer(function))


def _help(documented: object) -> dict[str, Any]:
    about, _, example = (inspect.getdoc(documented) or "").partition("\n\nExample:")
    return {"help": about, "epilog": f"\b\nExample:{example}"}


def _show_version(wanted: bool) -> None:
    if wanted:
        cli.show_version()
        raise typer.Exit


def _top_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def build(first_word: str | None = None) -> typer.Typer:
    """Builds the application. If `first_word` is a command, adds only that one, to save time."""
    names = [name for names in cli.MODULES.values() for name in names] + list(cli.GROUPS)
    chosen = [name for name in names if name == first_word]
    app = typer.Typer(
        cls=_TopCommand,
        help=HELP,
        callback=(lambda: None) if chosen else _top_options,
        add_completion=not chosen,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name in chosen or names:
        if function := cli.command(name):
            add(app, function)
        else:
            _add_group(app, name)
    return app


def _add_group(app: typer.Typer, name: str) -> None:
    module = import_module(f"bus.cli.commands.{name}")
    group = typer.Typer(rich_markup_mode=None, **_help(module))
    for function in module.SUBCOMMANDS:
        add(group, function)
    app.add_typer(group, name=name)


def run(words: list[str]) -> int:
    if words[:1] in ([], ["help"]) or (len(words) == 1 and words[0] in cli.GROUPS):
        words = [*(word for word in words if word != "help"), "--help"]
    try:
        return int(build(words[0])(words, prog_name="bus", standalone_mode=False) or 0)
    except typer.TyperException as error:
        problem: Any = error
        where = problem.ctx.command_path if getattr(problem, "ctx", None) else "bus"
        raise UsageError(f"{problem.format_message().rstrip('.')}; see `{where} --help`") from None
