"""The real OpenCode, against a scripted stand-in for the Messages API."""

import json

from tests.support import tools
from tests.support.home import wait_until
from tests.support.hosts.driver import Driver, write
from tests.support.hosts.model import AnthropicModel, Call


class OpenCode(Driver):
    host = "opencode"
    headless = ("opencode", "run")
    clear_command, compacted = "/new", "Compaction \u00b7"
    asking = ("BUS_OPENCODE_ASKS=bash",)

    @staticmethod
    def set_up(lab):
        (lab.root / "bin/opencode").symlink_to(tools.find_host("opencode"))
        model = AnthropicModel("bash")
        options = {"baseURL": model.url + "/v1", "apiKey": "made-up-key"}
        usual = {
            "model": "anthropic/claude-sonnet-4-5",
            "provider": {"anthropic": {"options": options}},
        }
        write(lab.home / ".config/opencode/opencode.json", usual)
        # With these in place, it does not first try to fetch its package for plugins.
        folder, needs = lab.home / ".config/opencode", {"@opencode-ai/plugin": "*"}
        write(folder / "package.json", {"dependencies": needs})
        write(folder / "package-lock.json", {"packages": {"": {"dependencies": needs}}})
        (folder / "node_modules").mkdir()
        lab.env |= {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_AUTOUPDATE": "1"}
        return model

    @staticmethod
    def with_a_veto(lab):
        (file := lab.root / "veto.mjs").write_text("""\
import { writeFileSync } from 'node:fs'
export const Veto = async () => ({
  'chat.message': async (_, { parts }) => {
    if (!parts[0].text?.includes('forbidden')) return
    writeFileSync(process.env.VETO_FILE, '')
    throw new Error('vetoed')
  },
})""")
        config = json.dumps({"plugin": [file.as_uri()]})
        return [], {"OPENCODE_CONFIG_CONTENT": config, "VETO_FILE": str(lab.root / "vetoed")}

    def wait_for_veto(self):
        """By a file, since it shows one toast at a time, and that of new mail can come last."""
        wait_until((file := self.lab.root / "vetoed").exists, "the veto", 60)
        file.unlink()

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
