"""Starts Codex as a child."""

from pathlib import Path

from bus.hosts.codex import config_folder, transcript
from bus.hosts.codex import options as command_line
from bus.hosts.codex.meter import CodexMeter
from bus.hosts.events import Launch
from bus.hosts.launching import Launching
from bus.hosts.meter import OUTPUT, Meter


class CodexLaunching(Launching):
    startup_dialogs = {  # noqa: RUF012
        "Hooks need review": "Codex asks whether to trust the hooks; start it once and accept",
        "Trust this folder?": "Codex asks whether to trust its folder; open it there and accept",
        "Sign in with ChatGPT": "Codex asks you to sign in; run `codex login`",
        "Skip until next version": "Codex offers an update; start it once, and update or skip it",
        "Use existing model": "Codex offers a new model; start it once and choose",
    }

    def is_run_retrying(self, files: Path) -> bool:
        return transcript.is_reconnecting(str(files / OUTPUT))

    def meter(self, folder: str) -> Meter:
        return CodexMeter(config_folder())

    def require_a_start(self, options: list[str], folder: str, *, is_headless: bool) -> None:
        if is_headless:
            command_line.require_a_headless_start(config_folder(), options, folder)

    def command(self, launch: Launch) -> list[str]:
        resume, thread = (["resume"], [launch.session_id]) if launch.session_id else ([], [])
        if launch.is_headless:
            # It would refuse a folder outside git, even one that its user trusts.
            mode = ["exec", "--json", "--skip-git-repo-check"]
            words = [*mode, *command_line.for_exec(launch.options), *resume]
        else:  # In the daemon it would have another session's environment, and outlive its window.
            words = [*resume, "--no-daemon", *launch.options]
        return ["codex", *words, "--", *thread, launch.prompt]
