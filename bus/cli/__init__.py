"""The `bus` command. Each command is one function that parses, calls the API and prints."""

from __future__ import annotations

import gc
import os
import sys

from bus.cli import fast_parser
from bus.errors import BusError
from bus.fast import deferred

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

MODULES = {
    "send": ("send", "reply"),
    "read": ("inbox", "show", "wait", "cancel", "log"),
    "jobs": ("claim", "ack", "renew", "retry", "jobs", "reserve", "release"),
    "work": ("delegate", "work", "resume", "trust"),
    "review": ("review", "reject"),
    "reach": ("peek", "attach", "approve", "deny"),
    "agents": ("list", "whoami", "register", "join", "leave", "unread", "monitor"),
    "setup": ("install", "uninstall", "doctor", "gc", "init", "backup", "restore"),
    "servers": ("board", "mcp"),
}
"""Where each command is defined."""

GROUPS = ("watch", "link")
"""Modules whose `SUBCOMMANDS` sit under the module's name, with its docstring as their help."""


def command(name: str, subname: str = "") -> Callable[..., int | None] | None:
    if name in GROUPS:
        functions = __import__(f"bus.cli.commands.{name}", fromlist=["SUBCOMMANDS"]).SUBCOMMANDS
        return next((each for each in functions if each.__name__.rstrip("_") == subname), None)
    for module, names in MODULES.items():
        if name in names:
            found = __import__(f"bus.cli.commands.{module}", fromlist=[name])
            return getattr(found, name, None) or getattr(found, f"{name}_")  # type: ignore[no-any-return]
    return None


def show_version() -> None:
    from importlib.metadata import version

    print(f"bus {version('bus-for-agents')}")


def _run(words: list[str]) -> int:
    if words == ["--version"]:
        show_version()
        return 0
    if words and words[0] in MODULES["send"] + MODULES["read"] + MODULES["jobs"]:
        deferred.start()
    path = words[:2] if words and words[0] in GROUPS else words[:1]
    if function := command(*path) if path else None:
        rest = fast_parser.with_dashed_body_named(function, words[len(path) :])
        if (arguments := fast_parser.parse(function, rest)) is not None:
            return function(**arguments) or 0
        words = [*path, *rest]
    from bus.cli import app

    return app.run(words)


def main() -> None:
    gc.set_threshold(50_000)  # Or the collector runs many times over what is being imported.
    try:
        status = _run(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:
        status = 1
    except Exception as error:
        status = _complain(error)
    sys.stderr.flush()
    os._exit(status)  # The interpreter's teardown would add a tenth to every command.


def _complain(error: Exception) -> int:
    from bus.cli import output

    if isinstance(error, BusError):
        words, status = str(error), error.exit_code
    elif isinstance(error, UnicodeEncodeError):
        words, status = "an argument is not UTF-8 text; correct it and try again", 2
    elif os.environ.get("BUS_DEBUG"):
        raise error
    else:
        words, status = f"{error!r}; run `bus doctor`, or set BUS_DEBUG=1 for a traceback", 1
    output.remark(words)
    return status
