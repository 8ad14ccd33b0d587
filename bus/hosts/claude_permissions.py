"""Keeps a Claude Code child within its parent's permissions."""

import os
from itertools import pairwise

import psutil

from bus.errors import RefusedError

# For each mode of the parent, the modes that allow nothing more.
_NO_WIDER = {
    "plan": {"plan"},
    "dontAsk": {"plan", "dontAsk"},
    "default": {"plan", "dontAsk", "default", "manual"},
    "acceptEdits": {"plan", "dontAsk", "default", "manual", "acceptEdits"},
    "auto": {"plan", "dontAsk", "default", "manual", "acceptEdits", "auto"},
}

# An allow-list, because hosts gain options that widen permissions faster than a list of those
# could follow.
_HARMLESS = {
    "--append-system-prompt",
    "--disallowed-tools",
    "--disallowedTools",
    "--effort",
    "--fallback-model",
    "--max-budget-usd",
    "--model",
    "--permission-mode",
    "--tools",
    "--verbose",
}


def proven(mode: str) -> str:
    """The recorded mode comes from the state folder, so the widest needs the host's own word."""
    if mode != "bypassPermissions":
        return mode
    started_with = " ".join(psutil.Process(int(os.environ["CLAUDE_PID"])).cmdline())
    return mode if mode in started_with or "skip-permissions" in started_with else "acceptEdits"


def within(parent_mode: str | None, extra: list[str]) -> list[str]:
    """The child's options. With no parent mode, a person is delegating and may choose freely."""
    if parent_mode is None:
        return extra
    words = [
        part for word in extra for part in (word.split("=", 1) if word[:2] == "--" else [word])
    ]
    modes = [mode for flag, mode in pairwise(words) if flag == "--permission-mode"]
    if parent_mode != "bypassPermissions":
        parent_mode = parent_mode if parent_mode in _NO_WIDER else "default"
        flags = (word.partition("=")[0] for word in extra if word.startswith("-"))
        wider = [flag for flag in flags if flag not in _HARMLESS]
        wider += [f"mode {mode}" for mode in modes if mode not in _NO_WIDER[parent_mode]]
        if wider:
            raise RefusedError(
                f"{wider[0]} could give the child more permission than you have (mode "
                f"{parent_mode}); leave it out, or ask your user to run the command"
            )
    return extra if modes else ["--permission-mode", parent_mode, *extra]
