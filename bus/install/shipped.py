"""The files that go to a host, with this installation's Python filled in."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from string import Template

from bus import assets
from bus.errors import UsageError
from bus.install import findings
from bus.install.findings import Finding
from bus.install.plan import Plan
from bus.mail import agents, post
from bus.store import formats
from bus.store.database import Store, locate

MAIL_COMMANDS = (
    *("send", "reply", "inbox", "show", "wait", "cancel", "log"),
    *("claim", "ack", "renew", "retry", "jobs", "reserve", "release"),
    *("list", "whoami", "register", "join", "leave", "unread"),
)
"""What an agent may run unasked. None starts a program or changes a setting."""


def filled(name: str) -> str:
    """The environment's own Python, not what that links to: its path outlives an upgrade."""
    content = Path(assets.path(name)).read_text(encoding="utf-8")
    content = content.replace("@PYTHON_FOR_SH@", shlex.quote(sys.executable))
    return content.replace('"@PYTHON@"', json.dumps(sys.executable))


def folder(name: str) -> dict[str, str]:
    root = Path(assets.path(name))
    names = sorted(str(path.relative_to(root)) for path in root.rglob("*") if path.is_file())
    return {inner: filled(f"{name}/{inner}") for inner in names}


def hook_table(host: str, gate: Path) -> str:
    """For a host that gives each command to a shell. With `exec`, the host is the gate's parent."""
    guard = '[ -r "$0" ] || exit 1; . "$0"'  # sh exits 2 on a missing script, which would block.
    command = "exec " + shlex.join(["/bin/sh", "-c", guard, str(gate), sys.executable])
    return filled(f"hooks/{host}.json").replace("@GATE@", json.dumps(command)[1:-1])


def instructions(request: str, note: str) -> tuple[str, str]:
    """The one skill's description and text, with a host's own way to give the user's request."""
    _, head, body = filled("plugin/skills/bus/SKILL.md").split("---\n", 2)
    fields = dict(line.split(": ", 1) for line in head.splitlines())
    body = body.replace('"$ARGUMENTS"', request).strip()
    return fields["description"], f"{body}\n\n{note}\n"


def skill(request: str, note: str) -> str:
    description, body = instructions(request, note)
    return f"---\nname: bus\ndescription: {description}\n---\n\n{body}"


def state_folder() -> str:
    """Sandboxes are allowed to write all of it, so it must hold nothing else."""
    folder, name = os.path.split(locate())
    chosen = os.environ.get("BUS_DB")
    if chosen and not os.path.isabs(os.path.expanduser(chosen)):
        raise UsageError("BUS_DB is relative, so each project would have its own; make it absolute")
    others = [path.name for path in Path(folder).glob("*") if not path.name.startswith(name)]
    if chosen and (others or Path.home().resolve().is_relative_to(folder)):
        raise UsageError(
            f"sandboxed commands would be allowed to write all of {folder}; "
            "give BUS_DB a folder of its own"
        )
    return folder


def try_hook(table: Path, **variables: str) -> Finding:
    """Tries the prompt hook of an installed table, whose hooks are a program and its arguments."""
    hook = json.loads(table.read_bytes())["hooks"]["UserPromptSubmit"][0]["hooks"][0]
    command = [
        Template(word).safe_substitute(variables) for word in [hook["command"], *hook["args"]]
    ]
    return try_command(command, "UserPromptSubmit")


def try_command(command: list[str], event_name: str) -> Finding:
    """Runs a prompt hook, as its host would, on a database of its own."""
    event = {"hook_event_name": event_name, "session_id": "trial", "prompt": "hello"}
    with tempfile.TemporaryDirectory() as scratch:

        def run() -> subprocess.CompletedProcess[str]:
            environment = {"PATH": os.defpath, "HOME": scratch, "BUS_DB": f"{scratch}/bus.db"}
            return subprocess.run(
                command,
                input=json.dumps(event),
                env=environment,
                capture_output=True,
                text=True,
                timeout=30,
                check=False,
            )

        formats.build(os.path.realpath(f"{scratch}/bus.db"))
        run()
        with Store(f"{scratch}/bus.db") as store, store.write():
            if agent := agents.find(store, "trial"):
                post.notice(store, agent.agent_id, "a trial message")
        done = run()
    if "a trial message" in done.stdout:
        return findings.ok("the installed hook delivers a trial message")
    return findings.fail(f"the installed hook delivers nothing: {done.stderr}", "run `bus install`")


def report(title: str, place: Path, plan: Plan) -> list[Finding]:
    """Given what installing again would do."""
    stale = [findings.warn(f"out of date: {what}", "run `bus install`") for what in plan.changes]
    return stale or [findings.ok(f"{title} is set up, in {place}")]
