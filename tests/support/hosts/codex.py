"""The real Codex CLI, against a scripted stand-in for the Responses API."""

import json
import shlex
import uuid

from tests.support import tools
from tests.support.hosts.driver import RULE, VETO, Driver
from tests.support.hosts.model import Call, Model, Request, Shell


class Codex(Driver):
    host, sigil = "codex", "$"
    headless, unasked = ("codex", "exec", "--skip-git-repo-check"), ("--yolo",)
    compacted, waits_for_subagents = "compacted", False

    @staticmethod
    def set_up(lab):
        (lab.root / "bin/codex").symlink_to(tools.find_host("codex"))
        # It runs commands in a login shell, which sets PATH afresh.
        (lab.home / ".bash_profile").write_text(f"PATH={shlex.quote(lab.env['PATH'])}\n")
        _configure(lab, (model := CodexModel()).url)
        return model

    @staticmethod
    def with_a_veto(lab):
        hooks = f'hooks.UserPromptSubmit=[{{hooks=[{{type="command",command="{VETO}"}}]}}]'
        return ["--dangerously-bypass-hook-trust", "-c", hooks], {}

    @staticmethod
    def writing(path):
        patch = f"*** Begin Patch\n*** Add File: {path}\n+new\n*** End Patch"
        return Shell(f"apply_patch <<'END'\n{patch}\nEND")

    @staticmethod
    def subagent(prompt):
        return Call("multi_agent_v1.spawn_agent", message=prompt)

    @staticmethod
    def risky(command):
        return Shell(command, sandbox_permissions="require_escalated", justification="outside")

    def accept_hooks(self):
        self.wait_for_screen("Hooks need review")
        is_chosen = lambda: "\u203a 2. Trust all" in self.screen()  # noqa: E731
        self.insist(lambda: self.press("Down"), is_chosen, "the choice to trust the hooks")
        self.answer("\u203a 2. Trust all", "Enter")

    def is_ready(self):
        return "mock default" in (screen := self.screen()) and "esc to interrupt" not in screen

    def input_line(self):
        if RULE not in (screen := self.screen()):  # Older versions draw no box.
            return screen.rpartition("\n\u203a")[2]
        return "".join(screen.split(RULE)[-2:-1])

    def _identify(self, request):
        return f"codex-{request.session_id}"

    def _is_own(self, request):
        return self._identify(request) == self.agent_id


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


def _configure(lab, url):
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
