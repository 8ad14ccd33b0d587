"""Has the operating system confine a command: Landlock on Linux, and `sandbox-exec` on macOS."""

import json
import sys
from dataclasses import asdict, dataclass

from bus.system import processes


@dataclass(frozen=True)
class Policy:
    """Each entry is a real path, and stands for all that is below it."""

    writable: list[str]
    hidden: list[str]
    """These cannot be read, and no socket in them can be reached."""
    shown: list[str]
    """Exceptions to `hidden`. What is writable is one too."""
    sockets: list[str]
    """These cannot be reached, even in a folder that is writable."""


def prefix(policy: Policy) -> list[str]:
    """Returns the words that confine the command which follows them."""
    if sys.platform == "darwin":
        return seatbelt(policy)
    return processes.calling("bus.system.landlocked:main", json.dumps(asdict(policy)))


def can_block_sockets() -> bool:
    if sys.platform == "darwin":
        return True
    from bus.system import landlocked

    return bool(landlocked.connecting())


def seatbelt(policy: Policy) -> list[str]:
    """The last rule that matches decides. Paths are parameters, so they need no quoting."""
    rules = [
        ("allow file-write*", "{}", policy.writable),
        ("deny file-read-data", "{}", policy.hidden),
        ("allow file-read-data", "{}", policy.shown + policy.writable),
        ("deny network-outbound", "(remote unix-socket {})", policy.hidden),
        ("allow network-outbound", "(remote unix-socket {})", policy.shown + policy.writable),
        ("deny network-outbound", "(remote unix-socket {})", policy.sockets),
    ]
    profile = ["(version 1)", "(allow default)", "(deny file-write*)"]
    parameters: dict[str, str] = {}
    for rule, form, paths in rules:
        for path in paths:
            name = parameters.setdefault(path, f"PATH_{len(parameters)}")
            below = f'(subpath (param "{name}"))'
            profile.append(f"({rule} {form.format(below)})")
    defined = [f"-D{name}={path}" for path, name in parameters.items()]
    return ["/usr/bin/sandbox-exec", "-p", "\n".join(profile), *defined, "--"]
