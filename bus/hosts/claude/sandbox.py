"""Claude Code's own sandbox, in which a child may run any command unasked."""

import json
import shutil
import sys
from typing import Any

from bus.hosts import sandbox_trial

_SETTINGS = {
    "enabled": True,
    "autoAllowBashIfSandboxed": True,
    "allowUnsandboxedCommands": False,
    "failIfUnavailable": True,
}

ANY_COMMAND = "Bash(*)"
"""Without this rule, the host still asks about what it cannot parse, such as a heredoc or loop."""


def confines_all(settings: dict[str, Any]) -> bool:
    """Whether those settings, if they prevail, let no command out of the sandbox."""
    own = settings.get("sandbox", {})
    is_loosened = any(own.get(name, value) != value for name, value in _SETTINGS.items())
    return not (is_loosened or own.get("excludedCommands"))


def options(managed: list[dict[str, Any]], others: list[dict[str, Any]]) -> list[str]:
    """`managed` settings prevail over bus's. `others` only add to its lists."""
    if sys.platform == "linux":
        socat = shutil.which("socat") or "socat"
        trial = ["bwrap", "--ro-bind", "/", "/", "--unshare-net", "--unshare-pid", socat, "-V"]
        sandbox_trial.require("Claude Code", trial, "install bubblewrap and socat")
    settings: dict[str, Any] = {"sandbox": _SETTINGS}
    excludes_some = any(each.get("sandbox", {}).get("excludedCommands") for each in others)
    if all(map(confines_all, managed)) and not excludes_some:
        settings["permissions"] = {"allow": [ANY_COMMAND]}
    return ["--permission-mode", "acceptEdits", "--settings=" + json.dumps(settings)]
