"""Reads the rules in OpenCode's settings that a child must not escape."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bus.config_files.json_toml import with_comments
from bus.hosts import managed

_NAMES = ("config.json", "opencode.json", "opencode.jsonc")


def denials(config: str, folder: str) -> list[str]:
    """Returns each rule that denies, or that asks about some calls only."""
    here = Path(folder).absolute()
    tops = [Path(config), managed.ROOT / "etc/opencode"]
    tops += [top for place in (here, *here.parents) for top in (place, place / ".opencode")]
    files = [top / name for top in tops for name in _NAMES]
    files += map(Path, filter(None, [os.environ.get("OPENCODE_CONFIG")]))
    found: list[str] = []
    for file in files:
        try:
            found += _rules(with_comments(file).get("permission", {}))
        except (AttributeError, TypeError) as error:
            raise managed.unreadable("permissions", file, error) from None
    return found


def _rules(permission: Any) -> Iterator[str]:
    for tool, rules in _by_pattern(permission).items():
        for pattern, action in _by_pattern(rules).items():
            if action == "deny" or (action == "ask" and pattern != "*"):
                yield f"permission.{tool}: {json.dumps(pattern)} = {action}"


def _by_pattern(rules: Any) -> Any:
    return {"*": rules} if isinstance(rules, str) else rules
