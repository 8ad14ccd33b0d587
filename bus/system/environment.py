"""Decides what a program that bus starts inherits.

The one exception is a stream's command. It acts for whoever added it, and so has all of their
environment, as a background job of their shell would.
"""

import os
from collections.abc import Mapping
from functools import cache

from bus.system import host_lists

_OF_BUS = (
    "BUS_AGENT_ID",
    "BUS_CHILD",
    "BUS_HOST_PID",
    "BUS_METER",
    "BUS_LAUNCH",
    "BUS_RELAYED",
    "BUS_SEAL",
)

# What git sets for its hooks and aliases. Each would tie a program to the caller's repository.
_OF_GIT = (
    *("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_IMPLICIT_WORK_TREE", "GIT_INDEX_FILE"),
    *("GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_QUARANTINE_PATH"),
    *("GIT_CONFIG", "GIT_CONFIG_PARAMETERS", "GIT_PREFIX", "GIT_INTERNAL_SUPER_PREFIX"),
    *("GIT_GRAFT_FILE", "GIT_SHALLOW_FILE", "GIT_NO_REPLACE_OBJECTS", "GIT_REPLACE_REF_BASE"),
    *("GIT_NAMESPACE", "GIT_REFLOG_ACTION", "GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"),
)

_OF_THE_PANE = ("TMUX", "TMUX_PANE", "TERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "PWD")

# What a login gives a person's shell, and what finds tmux, its settings and Python's libraries.
_OF_A_LOGIN = (
    *("HOME", "USER", "LOGNAME", "SHELL", "PATH", "LANG", "LANGUAGE", "TZ", "TERMINFO"),
    *("TMPDIR", "TMUX_TMPDIR", "DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS"),
    *("SSH_AUTH_SOCK", "LD_LIBRARY_PATH", "LOCALE_ARCHIVE", "WSL_DISTRO_NAME", "WSL_INTEROP"),
)


@cache
def _not_inherited() -> frozenset[str]:
    """Returns the variables that are always dropped. Each host lists its own beside its code."""
    of_sessions = host_lists.words("variables")
    # macOS's Python starts with the last, which would put other Pythons in bus's venv.
    return frozenset([*of_sessions, *_OF_BUS, *_OF_GIT, "TMUX_PANE", "__PYVENV_LAUNCHER__"])


def _set_by_git(callers: Mapping[str, str]) -> set[str]:
    """Returns the variables that git has set here, of those that a user may export too."""
    if callers.get("GIT_EXEC_PATH") not in os.get_exec_path(callers):  # Git adds it to PATH.
        return set()
    names = {"GIT_EXEC_PATH"}
    if callers.get("GIT_AUTHOR_DATE", "").startswith("@"):  # A commit is being made.
        names |= {"GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL"}
    return names | {"GIT_EDITOR"} if callers.get("GIT_EDITOR") == ":" else names


def for_program(callers: Mapping[str, str] = os.environ) -> dict[str, str]:
    """Returns the caller's environment, less what names its session, mailbox or repository."""
    dropped = _not_inherited() | _set_by_git(callers)
    return {name: value for name, value in callers.items() if name not in dropped}


def for_no_pane(callers: Mapping[str, str]) -> dict[str, str]:
    """Returns the variables without those that describe the caller's terminal."""
    return {name: value for name, value in callers.items() if name not in _OF_THE_PANE}


def for_this_pane(callers: Mapping[str, str]) -> dict[str, str]:
    """Returns the variables for a program in this process's terminal, not the caller's."""
    return for_no_pane(callers) | {
        name: os.environ[name] for name in _OF_THE_PANE if name in os.environ
    }


def for_tmux() -> dict[str, str]:
    """Returns only what a login has: a server that starts now gives it to every later shell."""
    return {
        name: value
        for name, value in os.environ.items()
        if name in _OF_A_LOGIN or name.startswith(("LC_", "XDG_"))
    }
