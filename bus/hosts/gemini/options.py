"""Reads Gemini CLI's command line. Hooks import this, so it reads no settings."""

from bus.errors import RefusedError
from bus.hosts.command_lines import values_of

_POLICIES = ("--policy", "--admin-policy")
_KEPT = (("--model", "-m"), ("--extensions", "-e"), ("--allowed-mcp-server-names",))
_GRANTING = (("--allowed-tools",), ("--include-directories",), *((flag,) for flag in _POLICIES))


def mode(options: list[str]) -> str | None:
    """Returns the approval mode that the options choose, if any."""
    if {"--yolo", "--yolo=true", "-y"} & set(options):
        return "yolo"
    return next(reversed(values_of(options, "--approval-mode")), None)


def is_headless(options: list[str]) -> bool:
    return bool(values_of(options, "-p", "--prompt"))


def kept(command: list[str], extra: list[str], *, with_grants: bool) -> list[str]:
    """Returns what holds of an old command line in a resumed session, apart from its mode."""
    if values_of(command, *_POLICIES) and not with_grants:
        raise RefusedError(
            "it had a policy of its own, which may allow more than you may do; "
            "ask your user to resume it"
        )
    options = ["--sandbox"] if {"-s", "--sandbox", "--sandbox=true"} & set(command) else []
    for flags in _KEPT + (_GRANTING if with_grants else ()):
        if not values_of(extra, *flags):
            options += [f"{flags[0]}={value}" for value in values_of(command, *flags)]
    return options
