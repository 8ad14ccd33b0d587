"""The files and permissions that `bus install` gives to hosts."""

import json
import os
import shlex
import sys
from pathlib import Path

from bus import assets
from bus.errors import UsageError
from bus.hosts.base import Host
from bus.store.database import locate
from bus.system import processes

MAIL_COMMANDS = (
    *("send", "reply", "inbox", "show", "wait", "cancel", "log"),
    *("claim", "ack", "renew", "retry", "jobs", "reserve", "release"),
    *("list", "whoami", "register", "join", "leave", "unread", "peek"),
)
"""What an agent may run unasked. None starts a program or changes a setting."""

AFTER_ITS_NAME = "what follows this skill's name"
"""Stands for the user's words, in a skill to which the host passes no arguments."""


def state_folder() -> str:
    """Returns the folder that sandboxes may write. Refuses one that holds other files."""
    parent, name = os.path.split(locate())
    chosen = os.environ.get("BUS_DB")
    if chosen and not os.path.isabs(os.path.expanduser(chosen)):
        raise UsageError(
            "BUS_DB is relative, so each project would have its own", fix="make it absolute"
        )
    ours = (name, ".DS_Store")  # Finder leaves that in any folder that it shows.
    others = [path for path in Path(parent).glob("*") if not path.name.startswith(ours)]
    if chosen and (others or Path.home().resolve().is_relative_to(parent)):
        raise UsageError(
            f"sandboxed commands would be allowed to write all of {parent}",
            fix="give BUS_DB a folder of its own",
        )
    return parent


def resident(*arguments: str) -> list[str]:
    """Returns the command that starts a session's resident. Its arguments are a host and a role."""
    return processes.calling("bus.resident:main", *arguments)


def filled(name: str) -> str:
    """Returns a shipped file with Python's path filled in: unresolved, to survive an upgrade."""
    content = Path(assets.path(name)).read_text(encoding="utf-8")
    content = content.replace("@PYTHON_FOR_SH@", shlex.quote(sys.executable))
    content = content.replace("@RESIDENT_FOR_SH@", shlex.join(resident()))
    content = content.replace('"@RESIDENT@"', json.dumps(resident()))
    if '"@TOOLS@"' in content:
        tools = json.loads(Path(assets.path("hooks/tools.json")).read_bytes())
        content = content.replace('"@TOOLS@"', json.dumps(json.dumps(tools)))
    return content.replace('"@PYTHON@"', json.dumps(sys.executable))


def folder(name: str) -> dict[str, str]:
    root = Path(assets.path(name))
    names = sorted(str(path.relative_to(root)) for path in root.rglob("*") if path.is_file())
    return {inner: filled(f"{name}/{inner}") for inner in names}


def gate(host: Host) -> str:
    return filled("hooks/gate.sh").replace("# @FLAG_SCRIPT@", host.flag_script)


def scripts(host: Host) -> dict[str, str]:
    """Returns the gate and the `bus` launcher, for a host that cannot load the plugin."""
    return {"gate.sh": gate(host), "bus": filled("plugin/bin/bus")}


def hook_table(host: Host, gate: Path) -> str:
    """Returns the hook table for a host that uses a shell. `exec` makes the host the parent."""
    guard = '[ -r "$0" ] || exit 1; . "$0"'  # sh exits 2 on a missing script, which would block.
    command = "exec " + shlex.join(["/bin/sh", "-c", guard, str(gate), sys.executable])
    return filled(f"hooks/{host.name}.json").replace("@GATE@", json.dumps(command)[1:-1])


def instructions(host: Host, request: str, note: str = "") -> tuple[str, str]:
    """Returns the skill's description and text. `request` is how the host passes arguments."""
    _, head, body = filled("plugin/skills/bus/SKILL.md").split("---\n", 2)
    fields = dict(line.split(": ", 1) for line in head.splitlines())
    body = body.replace('"$ARGUMENTS"', request).strip()
    ending = " ".join(filter(None, [note, host.how_to_run()]))
    return fields["description"], f"{body}\n\n{ending}".strip() + "\n"


def skill(host: Host, request: str, note: str = "") -> str:
    description, body = instructions(host, request, note)
    return f"---\nname: bus\ndescription: {description}\n---\n\n{body}"
