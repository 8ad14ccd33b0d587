"""The real Codex CLI, against a scripted stand-in for the Responses API."""

import json
import uuid

from tests.support import tools
from tests.support.codex_gemini_model import Call, Model, Request, Shell


class CodexRequest(Request):
    @property
    def session_id(self):
        return self.body.get("prompt_cache_key", "")

    @property
    def entries(self):
        return self.body["input"]

    @staticmethod
    def is_the_models(entry):
        return entry.get("role") == "assistant" or entry["type"] == "function_call"


class CodexModel(Model):
    request_type = CodexRequest

    def error(self, failure):
        return {"message": str(failure), "type": failure.kind}

    def events(self, replies):
        response = {"id": uuid.uuid4().hex}
        yield {"type": "response.created", "response": response}
        for reply in replies:
            yield {"type": "response.output_item.done", "item": _item(reply)}
        usage = {"input_tokens": self.tokens, "output_tokens": 0, "total_tokens": self.tokens}
        response |= {"usage": usage} if self.tokens else {}
        yield {"type": "response.completed", "response": response}


def _item(reply):
    if isinstance(reply, Shell):
        reply = Call("exec_command", cmd=reply.command, yield_time_ms=30_000, **reply.options)
    if not isinstance(reply, Call):
        content = [{"type": "output_text", "text": reply}]
        return {"type": "message", "role": "assistant", "content": content}
    namespace, _, name = reply.tool.rpartition(".")
    item = {"type": "function_call", "name": name, "call_id": uuid.uuid4().hex}
    return item | {"namespace": namespace or None, "arguments": json.dumps(reply.arguments)}


def set_up(lab, url):
    # Else the daemon starts by copying the whole program, 400 MB, to this place.
    release = lab.home / ".codex/packages/app-server-daemon/current"
    release.parent.mkdir(parents=True)
    release.symlink_to(tools.find_host("codex").parents[1])
    (lab.home / ".codex" / "config.toml").write_text(f"""\
model = "mock"
model_provider = "mock"
check_for_update_on_startup = false
thread_unload_delay_secs = 0  # A thread that its terminal has left stays for a minute otherwise.
tui.animations = false
features.daemon_updates = false
features.plugins = false  # Offline, a headless run would wait 5 s for their list as it exits.

[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0

[sandbox_workspace_write]
exclude_slash_tmp = true  # The lab is in /tmp, and its home must be read-only as a real one is.

[projects."{lab.project}"]
trust_level = "trusted"
""")
