"""Played sessions that ask before they act, or never do, and their permission dialogs."""

import json
import subprocess

from tests.support.home import wait_until

NEVER_ASKS = "bypassPermissions"


def session(home, name, mode="default", **options):
    """Returns one that is in its first turn, and so has told its mode."""
    made = home.session(name, **options)
    made.prompt(permission_mode=mode)
    return made


def waiting(home):
    return home.bus("approve")["waiting"]


class Dialog:
    """A dialog's hook, which waits. `command` replaces the hook table's."""

    def __init__(self, holder, words, *, env=None, command=None):
        home, pipes = holder.home, dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        command = command or holder.command("PermissionRequest")
        self.process = home.spawn(*command, env=holder.env | (env or {}), **pipes)
        with self.process.stdin as event:
            call = {"tool_name": "Bash", "tool_input": {"command": words}}
            event.write(holder.payload("PermissionRequest", **call))
        self._home, self._words = home, f"Bash: {words}"

    def shown(self):
        """Returns its entry in `bus approve`, once it is there."""
        with self._home.api() as bus:
            return wait_until(
                lambda: next((a for a in bus.approvals() if a.words == self._words), None)
            )

    def decision(self):
        """Returns what the hook told its host, or None if that was nothing."""
        self.process.wait(30)
        with self.process.stdout as output:
            said = output.read()
        return json.loads(said)["hookSpecificOutput"]["decision"] if said else None
