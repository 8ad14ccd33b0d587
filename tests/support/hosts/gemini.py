"""The real Gemini CLI, against a scripted stand-in for its API."""

import json
import re
import shlex
import time

import psutil

from bus.wake import tmux_keys
from tests.support import tools
from tests.support.hosts.driver import RULE, VETO, Driver
from tests.support.hosts.model import Call, Model, Request, Shell
from tests.support.mock_model import ApiError


class Gemini(Driver):
    host = "gemini"
    headless, unasked = ("gemini", "-p"), ("--approval-mode", "yolo")
    compact_command, compacted = "/compress", "compressed from"
    vetoed = "failed for event BeforeAgent"

    @staticmethod
    def set_up(lab):
        (lab.root / "bin/gemini").symlink_to(tools.find_host("gemini"))
        _configure(lab, (model := GeminiModel()).url)
        return model

    @staticmethod
    def with_a_veto(lab):
        hooks = {"BeforeAgent": [{"hooks": [{"type": "command", "command": VETO}]}]}
        file = lab.home / ".gemini/settings.json"  # It has no option for settings.
        file.write_text(json.dumps(json.loads(file.read_text()) | {"hooks": hooks}))
        return [], {}

    @staticmethod
    def writing(path):
        return Call("write_file", file_path=str(path), content="new")

    @staticmethod
    def subagent(prompt):
        return Call("invoke_agent", agent_name="generalist", prompt=prompt)

    @staticmethod
    def outage():
        return ApiError("not now", 408)  # In a terminal, it retries an overload for ever.

    def processes(self):
        return [psutil.Process(pid) for pid in {self.pid, self.info.pid}]

    def is_ready(self):
        title = self.lab.tmux("display-message", "-p", "-t", self.pane, "#{pane_title}")
        return "Ready" in title and re.search(r"\n [>*] ?", self.input_line())

    def input_line(self):
        """Its cursor wanders while it redraws. The box is what follows its last rule."""
        return self.screen().rpartition(RULE)[2]

    def would_submit(self, prompt):
        """Enter takes the first suggestion, which lags behind a command's name."""
        box = self.input_line()
        if prompt.startswith("/") and " " not in prompt:
            return box.partition(f" {prompt}\n")[2].split()[:1] == [prompt[1:]]
        return prompt[-30:] in box

    def type_nudge(self):
        """As its monitor would. Returns why it did not."""
        with self.lab.api(self.agent_id) as bus:
            return tmux_keys.type_nudge(bus.me)

    def submit(self, prompt):
        time.sleep(0.1)  # For 40 ms after a paste, Enter adds a line.
        super().submit(prompt)


class GeminiRequest(Request):
    @property
    def is_turn(self):
        return any(tool.get("functionDeclarations") for tool in self.body.get("tools", ()))

    @property
    def entries(self):
        return self.body["contents"]

    @staticmethod
    def is_the_models(entry):
        return entry["role"] == "model"


class GeminiModel(Model):
    request_type = GeminiRequest

    def error(self, failure):
        return {"code": failure.status, "message": str(failure)}

    def events(self, replies):
        content = {"role": "model", "parts": [_part(reply) for reply in replies]}
        usage = {"promptTokenCount": 100_000}  # So that any summary shortens the history.
        if self.tokens:
            usage = {"promptTokenCount": self.tokens, "totalTokenCount": self.tokens}
        yield {"candidates": [{"content": content, "finishReason": "STOP"}], "usageMetadata": usage}


def _part(reply):
    if isinstance(reply, Shell):
        reply = Call("run_shell_command", command=reply.command, **reply.options)
    if isinstance(reply, Call):
        return {"functionCall": {"name": reply.tool, "args": reply.arguments}}
    return {"text": reply}


def _configure(lab, url):
    # Left to itself, V8 spends a second of each session on optimizing the shell's parser.
    node = [tools.need("node"), "--no-wasm-tier-up", "--no-wasm-dynamic-tiering"]
    node = node[:1] if lab.run(*node, "--version").returncode else node
    (lab.root / "bin/node").write_text(f'#!/bin/sh\nexec {shlex.join(node)} "$@"\n')
    (lab.root / "bin/node").chmod(0o700)
    folder = lab.home / ".gemini"
    folder.mkdir()
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
        "model": {"name": "gemini-2.5-flash"},
    }
    (folder / "settings.json").write_text(json.dumps(settings))
    (folder / "trustedFolders.json").write_text(json.dumps({str(lab.project): "TRUST_FOLDER"}))
    lab.env |= {"GEMINI_API_KEY": "made-up-key", "GOOGLE_GEMINI_BASE_URL": url}
