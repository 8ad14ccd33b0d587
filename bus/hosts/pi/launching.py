"""Starts Pi as a child."""

import os
from pathlib import Path

from bus.config_files.json_toml import with_comments
from bus.fast import json
from bus.hosts.events import Launch
from bus.hosts.journal_meter import RelayedLaunching
from bus.hosts.pi import config_folder, flags


class PiLaunching(RelayedLaunching):
    startup_dialogs = {  # noqa: RUF012
        "Trust (this session only)": "Pi asks whether to trust the folder; start it there once",
        "No API key found for": "Pi is not logged in; start it, and type /login",
    }

    def command(self, launch: Launch) -> list[str]:
        words = flags.of_a_child(launch.options)
        words += ["--mode", "json"] if launch.is_headless else []
        words += ["--session-id", launch.session_id] if launch.session_id else []
        return ["pi", "--name", launch.name, *words, "--", launch.prompt]

    def trust_variables(self, original: str, folder: str, files: Path) -> dict[str, str]:
        """Gives a worktree the user's decision for the original, or for its nearest parent."""
        saved = with_comments(Path(config_folder(), "trust.json"))
        place = Path(original).resolve()
        found = (saved.get(str(each)) for each in (place, *place.parents))
        decision = next((each for each in found if isinstance(each, bool)), None)
        if decision is None or folder == original:
            return {}
        return {"BUS_PI_TRUST": json.dumps({os.path.realpath(folder): "yes" if decision else "no"})}
