"""The real Pi, against a scripted stand-in for the Messages API."""

from tests.support import tools
from tests.support.hosts.driver import RULE, Driver, write
from tests.support.hosts.model import AnthropicModel, Call


class Pi(Driver):
    host = "pi"
    headless = ("pi", "-p")
    clear_command, compacted = "/new", "Compacted from"
    never_asks, vetoed = True, "Operation aborted"

    @staticmethod
    def set_up(lab):
        lab.add_program("pi", tools.need_node(), tools.find_host("pi"))
        model = AnthropicModel("bash")
        provider = {"baseUrl": model.url, "apiKey": "made-up-key"}
        write(lab.home / ".pi/agent/models.json", {"providers": {"anthropic": provider}})
        settings = {"retry": {"enabled": False}, "compaction": {"keepRecentTokens": 1}}
        write(lab.home / ".pi/agent/settings.json", settings)
        lab.env["PI_OFFLINE"] = "1"
        return model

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
        return "".join(self.screen().split(RULE)[-2:-1])
