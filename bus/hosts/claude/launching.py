"""Starts Claude Code as a child."""

from bus.hosts.claude import config_folder, transcript
from bus.hosts.claude.meter import ClaudeMeter
from bus.hosts.events import Launch
from bus.hosts.launching import Launching
from bus.hosts.meter import Meter


class ClaudeLaunching(Launching):
    reports_dollars = True
    startup_dialogs = {  # noqa: RUF012
        "trust this folder": "Claude Code asks whether to trust its folder; open it and accept",
        "trust this repository": "Claude Code asks whether to trust the repository; start "
        "`claude` there once, and accept",
        "Choose the text style": "Claude Code has not been set up; start it once, and sign in",
        "use this API key?": "Claude Code asks whether to use your key; start it once and answer",
        "found in this project": "Claude Code asks about an MCP server; start it there and answer",
        "Allow external CLAUDE.md": "Claude Code asks about imports; start it there and answer",
        "Settings Error": "Claude Code cannot read its settings; start it there to see why",
    }

    def can_continue(self, session_id: str) -> bool:
        return bool(transcript.find(config_folder(), session_id))

    def meter(self, folder: str) -> Meter:
        return ClaudeMeter(config_folder(), folder)

    def command(self, launch: Launch) -> list[str]:
        mode = ["--print", "--output-format=stream-json", "--verbose"] if launch.is_headless else []
        mode += [f"--resume={launch.session_id}"] if launch.session_id else []
        # Without the "--", an option that takes a list would swallow the prompt.
        return ["claude", "--name", launch.name, *launch.options, *mode, "--", launch.prompt]
