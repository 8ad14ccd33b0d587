"""Runs an installed prompt hook, as its host would, on a database of its own."""

import json
import os
import subprocess
import tempfile

from bus.agents import registry
from bus.config_files import findings
from bus.config_files.findings import Finding
from bus.messages import storage
from bus.store import migrations
from bus.store.database import Store

_WORDS = "a trial message"


def prompt(event_name: str) -> dict[str, str]:
    return {"hook_event_name": event_name, "session_id": "trial", "prompt": "hello"}


def of_hook(command: list[str], event: object) -> Finding:
    """`event` is what the command reads: a `prompt`, in the form that it takes."""
    with tempfile.TemporaryDirectory() as scratch:
        database = os.path.realpath(f"{scratch}/bus.db")

        def run() -> subprocess.CompletedProcess[str]:
            return subprocess.run(
                command,
                input=json.dumps(event) + "\n",
                env={"PATH": os.defpath, "HOME": scratch, "BUS_DB": database},
                cwd=scratch,
                capture_output=True,
                text=True,
                timeout=30,
                check=False,
            )

        migrations.build(database)
        run()  # The session joins the bus.
        with Store(database) as store, store.write():
            if agent := registry.find(store, "trial"):
                storage.send_notice(store, agent.agent_id, _WORDS)
        done = run()
    if _WORDS in done.stdout:
        return findings.ok(f"the installed hook delivers {_WORDS}")
    return findings.fail(f"the installed hook delivers nothing: {done.stderr}", "run `bus install`")
