"""Runs git in a folder, whatever repository the caller's environment names."""

import os
import re
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache

from bus.errors import BusError
from bus.system import environment

# Even a query may run fsmonitor, and a child could have written that or a hook.
_NO_HOOKS = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false")
_FALSE = "BUS_FALSE"


class GitError(BusError):
    """Its text is what git said."""


def run(
    folder: str,
    *arguments: str,
    timeout: float | None = None,
    stdin: str = "",
    locks: Sequence[int] = (),
    env: Mapping[str, str] = {},
    with_hooks: bool = False,
) -> str:
    """Returns what git prints. It has no terminal, so it asks nothing and ignores Ctrl-C.

    A command that writes also needs the options of `without_hooks`.
    """
    try:
        with subprocess.Popen(
            ["git", "-C", folder, *(() if with_hooks else _NO_HOOKS), *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**environment.for_program(), _FALSE: "false", **env},
            start_new_session=True,
            pass_fds=locks,
        ) as process:
            try:
                output, errors = process.communicate(os.fsencode(stdin), timeout)
            except subprocess.TimeoutExpired:
                with suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
                raise
    except (OSError, subprocess.SubprocessError) as error:
        raise GitError(str(error)) from None
    if process.returncode:
        said = " ".join(os.fsdecode(errors or output).split())
        raise GitError(said or f"git exited with status {process.returncode}")
    return os.fsdecode(output).removesuffix("\n")


def ask(folder: str, *arguments: str, stdin: str = "") -> str | None:
    """Returns what a query prints, or None if it has no answer there."""
    try:
        return run(folder, *arguments, timeout=120, stdin=stdin)
    except GitError:
        return None


@cache
def _has_configured_hooks() -> bool:
    return tuple(map(int, re.findall(r"\d+", run("/", "version"))[:2])) >= (2, 54)


def configured_hooks(folder: str, *where: str) -> list[tuple[str, str]]:
    """Returns the name and event of each hook that git's settings define."""
    query = ("config", "-z", "--get-regexp", r"^hook\..+\.event$")
    entries = paths(ask(folder, *where, *query)) if _has_configured_hooks() else []
    pairs = (entry.partition("\n") for entry in entries)
    return [(key.removeprefix("hook.").removesuffix(".event"), event) for key, _, event in pairs]


def without_hooks(folder: str, *where: str) -> list[str]:
    """Returns the options that turn off the hooks in git's settings, which `run` leaves on.

    `where` are the options that name the repository, if the folder does not.
    """
    # Unlike -c, --config-env allows a name with "=" in it.
    names = {name for name, _ in configured_hooks(folder, *where)}
    return [f"--config-env=hook.{name}.enabled={_FALSE}" for name in names]


def paths(printed: str | None) -> list[str]:
    """Splits the output of a command that was given `-z`."""
    return [path for path in (printed or "").split("\0") if path]


def common_folder(folder: str) -> str | None:
    """Returns the git folder that a repository's worktrees share."""
    found = ask(folder, "rev-parse", "--git-common-dir")  # --path-format came only in git 2.31.
    return found and os.path.realpath(os.path.join(folder, found))
