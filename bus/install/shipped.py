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
from bus.install import findings
from bus.install.findings import Finding
from bus.mail import agents, post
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


def state_folder() -> str:
    return os.path.dirname(locate())


def try_hook(table: Path, **variables: str) -> Finding:
    """Runs an installed prompt hook, as its host would, on a database of its own."""
    hook = json.loads(table.read_bytes())["hooks"]["UserPromptSubmit"][0]["hooks"][0]
    command = [
        Template(word).safe_substitute(variables) for word in [hook["command"], *hook["args"]]
    ]
    event = {"hook_event_name": "UserPromptSubmit", "session_id": "trial", "prompt": "hello"}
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

        run()
        with Store(f"{scratch}/bus.db") as store, store.write():
            if agent := agents.find(store, "trial"):
                post.notice(store, agent.agent_id, "a trial message")
        done = run()
    if "a trial message" in done.stdout:
        return findings.ok("the installed hook delivers a trial message")
    return findings.fail(f"the installed hook delivers nothing: {done.stderr}", "run `bus install`")
