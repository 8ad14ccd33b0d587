"""The real Gemini CLI, against a scripted stand-in for its API."""

import json
import shlex

from tests.support import tools
from tests.support.codex_gemini_model import Call, Model, Request, Shell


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


def set_up(lab, url):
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
