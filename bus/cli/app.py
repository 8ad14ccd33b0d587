"""The typer application, built from the command functions: help, completion and usage errors."""

import inspect
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Annotated, Any

import typer

from bus import cli
from bus.cli import params, shortcut
from bus.errors import UsageError

HELP = """A durable mailbox, work queue and doorbell for coding agents.

\b
Example:
  bus send --to reviewer --wait 'Is PR 12 safe to merge?'
"""

GROUPS = ("watch", "link")
"""Modules whose `SUBCOMMANDS` sit under the module's name, with its docstring as their help."""


def _for_typer(function: Callable[..., Any]) -> Callable[..., Any]:
    """The same function, under a signature that holds typer's own declarations."""

    def call(**arguments: Any) -> Any:
        return function(**arguments)

    for name, (kind, declared) in shortcut.declarations(function).items():
        make: Any = typer.Option if isinstance(declared, params.Option) else typer.Argument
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
    about, _, example = (inspect.getdoc(function) or "").partition("\n\nExample:")
    name = function.__name__.rstrip("_")
    app.command(name, help=about, epilog=f"\b\nExample:{example}")(_for_typer(function))


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"bus {version('bus-for-agents')}")
        raise typer.Exit


def build() -> typer.Typer:
    app = typer.Typer(
        help=HELP,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )

    @app.callback()
    def options(
        version: Annotated[
            bool, typer.Option("--version", callback=_show_version, help="Show the version.")
        ] = False,
    ) -> None:
        pass

    for names in cli.MODULES.values():
        for function in filter(None, map(cli.command, names)):
            add(app, function)
    for name in ("board", "mcp"):
        if find_spec(f"bus.cli.{name}"):
            add(app, getattr(import_module(f"bus.cli.{name}"), name))
    for name in GROUPS:
        if not find_spec(f"bus.cli.{name}"):
            continue
        module = import_module(f"bus.cli.{name}")
        about, _, example = (module.__doc__ or "").partition("\n\nExample:")
        group = typer.Typer(help=about, epilog=f"\b\nExample:{example}", rich_markup_mode=None)
        for function in module.SUBCOMMANDS:
            add(group, function)
        app.add_typer(group, name=name)
    return app


def run(words: list[str]) -> int:
    if words[:1] in ([], ["help"]) or (len(words) == 1 and words[0] in GROUPS):
        words = [*(word for word in words if word != "help"), "--help"]
    try:
        return int(build()(words, prog_name="bus", standalone_mode=False) or 0)
    except typer.TyperException as error:
        problem: Any = error
        where = problem.ctx.command_path if getattr(problem, "ctx", None) else "bus"
        raise UsageError(f"{problem.format_message().rstrip('.')}; see `{where} --help`") from None
