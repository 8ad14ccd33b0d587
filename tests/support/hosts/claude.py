"""The real Claude Code. `Lab` has already set it up."""

import json
import time

from tests.support.hosts.driver import VETO, Driver
from tests.support.hosts.model import Call


class Claude(Driver):
    host = "claude"
    headless, unasked = ("claude", "-p"), ("--allowedTools", "Bash")
    compacted, quit_command = "Compacted", "/exit"
    tool_prefix = "mcp__bus__"

    @staticmethod
    def set_up(lab):
        # Run by root, it skips permissions only if it is told that this is a sandbox.
        lab.env |= {"CLAUDE_CODE_MAX_RETRIES": "0", "IS_SANDBOX": "1"}
        return lab.model

    @staticmethod
    def with_a_veto(lab):
        hooks = {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": VETO}]}]}
        return ["--settings", json.dumps({"hooks": hooks})], {}

    @staticmethod
    def writing(path):
        return Call("Write", file_path=str(path), content="new")

    @staticmethod
    def subagent(prompt):
        return Call("Agent", description="help", prompt=prompt, subagent_type="general-purpose")

    def is_ready(self):
        screen = self.screen()
        shows_mode = any(f" {word} on" in screen for word in ("mode", "edits", "permissions"))
        return shows_mode and "esc to interrupt" not in screen

    def submit(self, prompt):
        time.sleep(0.1)  # An Enter that arrives with the text can be taken as part of a paste.
        super().submit(prompt)

    def _identify(self, request):
        return self.lab.agent(request.session_id).agent_id

    def _is_own(self, request):
        return request.session_id == self.info.session_id and not request.is_subagent
