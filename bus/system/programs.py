"""Runs one of a host's own short commands."""

import subprocess

from bus import text
from bus.system import environment

_KEPT = 300


class ProgramError(Exception):
    """Says why the command failed, in one line."""


def output_of(command: list[str], seconds: float, cwd: str | None = None) -> str:
    try:
        return subprocess.run(
            command,
            cwd=cwd,
            env=environment.for_program(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=seconds,
            check=True,
        ).stdout
    except subprocess.CalledProcessError as error:
        said = text.line(error.stderr[-_KEPT:], _KEPT)
        raise ProgramError(f"`{command[0]}` exited with {error.returncode}: {said}") from None
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ProgramError(str(error)) from None
