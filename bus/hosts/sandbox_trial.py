"""Tries a host's sandbox, so that the user hears of a failure before they leave."""

import subprocess

from bus import text
from bus.errors import RefusedError
from bus.system import environment


def require(host: str, command: list[str], remedy: str) -> None:
    try:
        subprocess.run(
            command,
            env=environment.for_program(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=60,
            check=True,
        )
    except (OSError, subprocess.SubprocessError) as error:
        said = getattr(error, "stderr", None) or str(error).encode()
        raise RefusedError(
            f"the sandbox of {host} cannot start here "
            f"({text.line(said.decode(errors='replace')[-300:], 300)}); {remedy}, allow user "
            'namespaces, or leave out mode = "sandbox"'
        ) from None
