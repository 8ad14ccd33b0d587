"""Where an administrator puts a host's settings, and the error for unreadable ones."""

from __future__ import annotations

import getpass
import plistlib
from pathlib import Path
from typing import TYPE_CHECKING
from xml.parsers.expat import ExpatError

from bus.errors import RefusedError

if TYPE_CHECKING:  # Slow to import, and most commands do without.
    from bus.config_files.json_toml import Layers

ROOT = Path("/")


def unreadable(what: str, where: object, error: Exception) -> RefusedError:
    return RefusedError(f"cannot read the {what} in {where} ({error})", fix="fix them")


def preferences(domain: str) -> Layers:
    """Returns what macOS's device management sets, for this user and for the machine."""
    top, found = ROOT / "Library/Managed Preferences", {}
    for folder in (top / getpass.getuser(), top) if top.is_dir() else ():
        path = folder / f"{domain}.plist"
        try:
            found[path] = dict(plistlib.loads(path.read_bytes()))
        except FileNotFoundError:
            continue
        except (OSError, ValueError, TypeError, ExpatError) as error:
            raise RefusedError(
                f"cannot read the policy in {path} ({error})",
                fix="ask your administrator to fix it",
            ) from None
    return found
