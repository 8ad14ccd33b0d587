"""Plays Codex's or Gemini's part with no such program: events go to the installed hooks."""

import json
import os
import re
import uuid

from tests.support.home import Output

TABLES = {"codex": ".codex/hooks.json", "gemini": ".gemini/extensions/bus/hooks/hooks.json"}
EVENTS = {
    "codex": {"prompt": "UserPromptSubmit", "tools": "PostToolUse", "stop": "Stop"},
    "gemini": {"prompt": "BeforeAgent", "tools": "AfterTool", "stop": "AfterAgent"},
}


class PlayedSession:
    """This process stands for the host, as the parent of its hooks and commands."""

    def __init__(self, home, host):
        self.home, self.host, self.id = home, host, str(uuid.uuid4())
        self._hooks = json.loads((home.home / TABLES[host]).read_text())["hooks"]
        self.hook_env = {"GEMINI_SESSION_ID": self.id} if host == "gemini" else {}
        self.env = {"GEMINI_CLI": "1"} if host == "gemini" else {"CODEX_THREAD_ID": self.id}
        self.hook("SessionStart", source="startup")

    def command(self, event, tool=""):
        """The event's last hook that matches the tool."""
        groups = self._hooks[self._name(event)]
        group = [g for g in groups if re.search(g.get("matcher", ""), tool)][-1]
        return ["bash", "-c", group["hooks"][0]["command"]]

    def payload(self, event, **fields):
        common = {"session_id": self.id, "cwd": os.fspath(self.home.project)}
        whole = common | {"hook_event_name": self._name(event)} | fields
        return json.dumps(whole, separators=(",", ":"))

    def _name(self, event):
        """An event is given by its kind, or by the host's name for it."""
        return EVENTS[self.host].get(event, event)

    def run(self, event, payload, tool=""):
        done = self.home.run(*self.command(event, tool), input=payload, env=self.hook_env)
        assert (done.returncode, done.stderr) == (0, "")
        return Output(json.loads(done.stdout or "{}"))

    def hook(self, event, **fields):
        return self.run(event, self.payload(event, **fields), fields.get("tool_name", ""))
