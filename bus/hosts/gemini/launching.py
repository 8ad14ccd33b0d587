"""Starts Gemini CLI as a child."""

from pathlib import Path

from bus.errors import RefusedError
from bus.hosts.events import Failure, Launch
from bus.hosts.gemini import config_folder, failures, folder_trust, transcript
from bus.hosts.gemini.meter import GeminiMeter
from bus.hosts.launching import Launching
from bus.hosts.meter import Meter


class GeminiLaunching(Launching):
    continues_with_a_prompt = False  # It would submit that before it has loaded the history.
    startup_dialogs = {  # noqa: RUF012
        "Do you trust the files": "Gemini asks whether to trust its folder; start it there once",
        "Trust parent folder": "Gemini asks whether to trust its folder; start it there once",
        "How would you like to authenticate": "Gemini asks you to sign in; start it once and do so",
        "Enter Gemini API Key": "Gemini asks for a key; set GEMINI_API_KEY, or start it once",
        "Do you want to connect": "Gemini asks about your editor; start it once and answer",
        "New Agents Discovered": "Gemini asks about the project's agents; add --headless",
    }

    def failure_of_run(self, files: Path) -> Failure | None:
        return failures.of_run(files)

    def is_run_retrying(self, files: Path) -> bool:
        return failures.is_run_retrying(files)

    def meter(self, folder: str) -> Meter:
        return GeminiMeter(config_folder(), folder)

    def require_a_start(self, options: list[str], folder: str, *, is_headless: bool) -> None:
        if not folder_trust.is_trusted(config_folder(), folder):
            raise RefusedError(*folder_trust.complaint(folder))

    def trust_variables(self, original: str, folder: str, files: Path) -> dict[str, str]:
        return folder_trust.variables(config_folder(), original, folder, files)

    def can_continue(self, session_id: str) -> bool:
        records = transcript.records_of(config_folder(), session_id)
        return any(map(transcript.has_an_answer, records))

    def command(self, launch: Launch) -> list[str]:
        words = [f"--resume={launch.session_id}"] if launch.session_id else []
        if launch.is_headless:
            words += ["--output-format=stream-json", f"--prompt={launch.prompt}"]
        elif not launch.session_id:
            words += [f"--prompt-interactive={launch.prompt}"]
        return ["gemini", *launch.options, *words]
