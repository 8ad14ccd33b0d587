"""Tries a host's sandbox, so that the user hears of a failure before they leave."""

from bus.errors import RefusedError
from bus.system import programs


def require(host: str, command: list[str], remedy: str) -> None:
    try:
        programs.output_of(command, 60)
    except programs.ProgramError as error:
        raise RefusedError(
            f"the sandbox of {host} cannot start here ({error}); {remedy}, allow user "
            'namespaces, or leave out mode = "sandbox"'
        ) from None
