"""The lab with real, interactive sessions of Pi and OpenCode too."""

import json
import shlex

from tests.support import tools
from tests.support.codex_gemini_lab import MixedLab, OtherSession
from tests.support.codex_gemini_model import AnthropicModel, Call


class RelayedSession(OtherSession):
    sigil = "/"

    def _identify(self, _):
        with self.lab.api() as bus:
            return next(agent.agent_id for agent in bus.agents() if agent.pane == self.pane)

    def _is_own(self, _):
        return True


class Pi(RelayedSession):
    host = "pi"
    headless = ("pi", "-p")
    clear_command, compacted = "/new", "Compacted from"
    never_asks, vetoed = True, "Operation aborted"

    @staticmethod
    def with_a_veto(lab):
        (file := lab.root / "veto.js").write_text("""\
export default pi => pi.on('before_agent_start', ({ prompt }, ctx) => {
  if (prompt?.includes('forbidden')) ctx.abort()
})""")
        return ["--extension", file], {}

    @staticmethod
    def writing(path):
        return Call("write", path=str(path), content="new")

    def is_ready(self):
        return "claude-" in (screen := self.screen()) and "Working" not in screen

    def input_line(self):
        return "".join(self.screen().split("\u2500" * 40 + "\n")[-2:-1])


class OpenCode(RelayedSession):
    host = "opencode"
    headless = ("opencode", "run")
    clear_command, compacted = "/new", "Compaction \u00b7"
    asking = ("BUS_OPENCODE_ASKS=bash",)

    @staticmethod
    def with_a_veto(lab):
        (file := lab.root / "veto.mjs").write_text("""\
export const Veto = async ({ client }) => ({
  'chat.message': async (_, { parts }) => {
    if (!parts[0].text?.includes('forbidden')) return
    await client.tui.showToast({ body: { message: 'vetoed', variant: 'info' } })
    throw new Error('vetoed')
  },
})""")
        return [], {"OPENCODE_CONFIG_CONTENT": json.dumps({"plugin": [file.as_uri()]})}

    @staticmethod
    def writing(path):
        return Call("write", filePath=str(path), content="new")

    @staticmethod
    def subagent(prompt):
        return Call("task", description="help", prompt=prompt, subagent_type="general")

    def is_ready(self):
        return "ctrl+p" in (screen := self.screen()) and "esc interrupt" not in screen

    def input_line(self):
        """The box is the last run of lines that have its bar."""
        above = self.screen().rpartition("\u2579")[0].splitlines()[::-1][1:]
        end = next((n for n, line in enumerate(above) if "\u2503" not in line), 0)
        return "\n".join(above[:end][::-1])

    def interrupt(self):
        self.insist(lambda: self.press("Escape"), lambda: "again to" in self.screen(), "Esc")
        self.press("Escape")


def write(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))


class RelayedLab(MixedLab):
    def __init__(self, root):
        pi, opencode, node = tools.need_host("pi"), tools.need_host("opencode"), tools.need_node()
        super().__init__(root)
        (self.root / "bin/opencode").symlink_to(opencode)
        self.add_program("pi", node, pi)
        self.models |= {"pi": AnthropicModel("bash"), "opencode": AnthropicModel("bash")}
        self.session_types |= {"pi": Pi, "opencode": OpenCode}
        self._set_up_pi()
        self._set_up_opencode()

    def add_program(self, name, *command):
        path = self.root / "bin" / name
        path.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
        path.chmod(0o700)

    def _set_up_pi(self):
        provider = {"baseUrl": self.models["pi"].url, "apiKey": "made-up-key"}
        write(self.home / ".pi/agent/models.json", {"providers": {"anthropic": provider}})
        settings = {"retry": {"enabled": False}, "compaction": {"keepRecentTokens": 1}}
        write(self.home / ".pi/agent/settings.json", settings)
        self.env["PI_OFFLINE"] = "1"

    def _set_up_opencode(self):
        self.configure_opencode()
        # With these in place, it does not first try to fetch its package for plugins.
        folder, needs = self.home / ".config/opencode", {"@opencode-ai/plugin": "*"}
        write(folder / "package.json", {"dependencies": needs})
        write(folder / "package-lock.json", {"packages": {"": {"dependencies": needs}}})
        (folder / "node_modules").mkdir()
        self.env |= {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_AUTOUPDATE": "1"}

    def configure_opencode(self, **settings):
        options = {"baseURL": self.models["opencode"].url + "/v1", "apiKey": "made-up-key"}
        usual = {
            "model": "anthropic/claude-sonnet-4-5",
            "provider": {"anthropic": {"options": options}},
        }
        write(self.home / ".config/opencode/opencode.json", usual | settings)
