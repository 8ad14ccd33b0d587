"""The base installer of hosts whose plugin is built on hooks/relay.js."""

import json
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from bus.config_files import entries, findings
from bus.config_files.findings import Finding
from bus.config_files.plan import Plan
from bus.hosts import hook_trial, shipped
from bus.hosts.installer import Installer


class RelayInstaller(Installer):
    gate = "relay.js"
    contents = "its tools, skill and /bus"
    scripts: dict[str, str]
    """The host's own files in hooks/, by the names that they get in bus's folder."""

    def files(self) -> dict[str, str]:
        description, text = shipped.instructions(self.host, '"$ARGUMENTS"')
        relay = shipped.filled("hooks/relay.js").replace('"@FOLDER@"', json.dumps(str(self.folder)))
        return {name: shipped.filled(f"hooks/{file}") for name, file in self.scripts.items()} | {
            self.gate: relay,
            "package.json": '{"type": "module"}\n',
            "bin/bus": shipped.filled("plugin/bin/bus"),
            "command.json": json.dumps({"description": description, "text": text}),
            "skills/bus/SKILL.md": shipped.skill(self.host, shipped.AFTER_ITS_NAME),
        }

    def configure(self, plan: Plan) -> None:
        """The host finds the folder by itself."""

    def unconfigure(self, plan: Plan) -> None:
        """Nothing was changed outside the folder."""

    def traces(self, plan: Plan) -> dict[Path, entries.Entries]:
        return {}

    def conflicts(self, plan: Plan) -> Iterator[Finding]:
        return iter(())

    def try_hook(self) -> Finding:
        installed = re.search(
            r'PYTHON\b.* = \[?(".*?")', (self.folder / self.gate).read_text("utf-8")
        )
        python = json.loads(installed[1]) if installed else sys.executable
        if not os.access(python, os.X_OK):
            return findings.fail(
                f"the {self.kind} runs {python}, which is gone", "run `bus install`"
            )
        command = [python, *shipped.resident(self.host.name, "once")[1:]]
        return hook_trial.of_hook(command, {"id": 0, "event": hook_trial.prompt("prompt")})
