"""Reads which folders the user lets Gemini CLI work in, and extends that to one's worktree."""

import json
import os
from pathlib import Path

from bus.config_files.json_toml import prevailing, with_comments
from bus.hosts.gemini import rules

_LIST = "GEMINI_CLI_TRUSTED_FOLDERS_PATH"


def _rules(config: str) -> dict[str, str]:
    return with_comments(Path(os.environ.get(_LIST) or Path(config, "trustedFolders.json")))


def is_trusted(config: str, folder: str) -> bool:
    """As Gemini decides it: by the environment, the setting, and then the longest rule."""
    forced = os.environ.get("GEMINI_CLI_TRUST_WORKSPACE")
    if forced == "false" or os.environ.get("GEMINI_RESTRICTED_MODE") == "true":
        return False
    _, asks = prevailing(rules.layers(config, None), "security.folderTrust.enabled")
    if forced == "true" or asks is False:
        return True
    chosen, place = _rules(config), Path(folder).resolve()

    def covers(path: str) -> bool:
        top = Path(path).parent if chosen[path] == "TRUST_PARENT" else Path(path)
        return place.is_relative_to(top.resolve())

    longest = max(filter(covers, chosen), key=len, default="")
    return chosen.get(longest) in ("TRUST_FOLDER", "TRUST_PARENT")


def complaint(folder: str) -> tuple[str, str]:
    """Returns the problem and the remedy for a folder that is not trusted."""
    fix = "start `gemini` there once, and trust it when asked or with /permissions"
    return f"Gemini CLI does not trust {folder}, so it runs no hooks there", fix


def variables(config: str, original: str, folder: str, files: Path) -> dict[str, str]:
    """Gives the child its own copy of the user's list, with its folder added.

    Gemini's flag and variable for this would trust every folder, for the child's children too.
    The caller's list may be such a copy, which ends with the caller, so it is not passed on.
    """
    if (folder == original and _LIST not in os.environ) or not is_trusted(config, original):
        return {}
    copy = files / "trusted-folders.json"
    copy.write_text(json.dumps(_rules(config) | {folder: "TRUST_FOLDER"}))
    return {_LIST: str(copy)}
