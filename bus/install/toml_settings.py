"""What `json_settings` does, for TOML, with the user's comments and layout kept."""

from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from bus.errors import BusError
from bus.install import json_settings
from bus.install.plan import Plan, read_text


def load(path: Path) -> dict[str, Any]:
    try:
        return tomlkit.parse((read_text(path) or "").replace("\r\n", "\n"))
    except (TOMLKitError, RecursionError) as error:
        raise BusError(f"{path} is not valid TOML ({error}); fix it. Nothing was changed") from None


def set_entries(
    plan: Plan, host: str, path: Path, wanted: json_settings.Entries, what: str
) -> None:
    json_settings.edit(plan, host, path, load, _dumps_like, wanted, what)


def _dumps_like(document: dict[str, Any], original: str) -> str:
    # The blank line before a table would stay when that table goes.
    text = tomlkit.dumps(document).rstrip("\n")
    text += "\n" if text and original.endswith("\n") else ""
    return text.replace("\n", "\r\n") if "\r\n" in original else text
