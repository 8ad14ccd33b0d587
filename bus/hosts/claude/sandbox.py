"""Claude Code's own sandbox, in which a child may run any command unasked."""

import json
import shutil
import sys

from bus.hosts import sandbox_trial

_SETTINGS = {
    "enabled": True,
    "autoAllowBashIfSandboxed": True,
    "allowUnsandboxedCommands": False,
    "failIfUnavailable": True,
}


def options() -> list[str]:
    if sys.platform == "linux":
        socat = shutil.which("socat") or "socat"
        trial = ["bwrap", "--ro-bind", "/", "/", "--unshare-net", "--unshare-pid", socat, "-V"]
        sandbox_trial.require("Claude Code", trial, "install bubblewrap and socat")
    return ["--permission-mode", "acceptEdits", "--settings=" + json.dumps({"sandbox": _SETTINGS})]
