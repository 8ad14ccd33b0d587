"""Changes to the user's files, worked out in full before the first is made."""

from __future__ import annotations

import json
import os
import shutil
import stat
import tempfile
from pathlib import Path
from typing import Any

from bus import settings
from bus.errors import BusError
from bus.install import documents


class Plan:
    def __init__(self, *, dry_run: bool = True) -> None:
        self.dry_run = dry_run
        self.changes: list[str] = []
        self.remarks: list[str] = []
        self._found: dict[Path, str | None] = {}
        self._wanted: dict[Path, str | None] = {}
        self._unwanted_folders: list[Path] = []
        self._receipt_path = Path(settings.folder(), "installed.json")
        self.receipt: dict[str, Any] = {"folders": [], "edited": {}, "made": []}
        """For `uninstall`: bus's own folders, what it added to each file, and the paths it made."""
        self.receipt |= self.load(self._receipt_path)

    def read(self, path: Path) -> str | None:
        """As it will be once the plan is carried out. None if there is no such file."""
        if path not in self._found:
            self._found[path] = _read(path)
        return self._wanted.get(path, self._found[path])

    def load(self, path: Path) -> dict[str, Any]:
        return documents.parse(path, self.read(path) or "").data

    def write(self, path: Path, content: str | None, what: str | None = None) -> None:
        """No `content` removes the file. With no `what`, the change goes unmentioned."""
        if self.read(path) != content:
            self._wanted[path] = content
            self._note_as_made(path)
            self.changes += [f"{path}: {what}"] if what else []

    def write_folder(self, folder: Path, files: dict[str, str], what: str) -> None:
        """For a folder of bus's own. Files that start with `#!` are made executable."""
        self.receipt["folders"] = sorted({*self.receipt["folders"], str(folder)})
        if any(self.read(folder / name) != content for name, content in files.items()):
            self.changes.append(f"{folder}: {what}")
        for name, content in files.items():
            self.write(folder / name, content)

    def remove_folder(self, folder: Path, what: str) -> None:
        self._unwanted_folders.append(folder)
        self.changes.append(f"{folder}: {what}")

    @property
    def leaves_a_host(self) -> bool:
        """Perhaps one that is out of sight, as under another CODEX_HOME."""
        kept = set(map(Path, self.receipt["folders"])) - set(self._unwanted_folders)
        return any(folder.exists() for folder in kept)

    def _note_as_made(self, path: Path) -> None:
        missing = (str(step) for step in (path, *path.parents) if not os.path.lexists(step))
        self.receipt["made"] = sorted({*self.receipt["made"], *missing})

    def add(self) -> None:
        """Carries out an install. The receipt goes first, so that nothing is ever orphaned."""
        self._note_as_made(self._receipt_path)
        self._wanted = {self._receipt_path: json.dumps(self.receipt, indent=2)} | self._wanted
        self._carry_out()

    def take_away(self) -> None:
        """Carries out an uninstall, down to the folders that install made and nobody has filled."""
        is_needed = self.leaves_a_host
        self._wanted[self._receipt_path] = json.dumps(self.receipt, indent=2) if is_needed else None
        self._carry_out()
        for path in reversed(self.receipt["made"]):
            try:
                os.rmdir(path)
            except OSError:
                pass

    def _carry_out(self) -> None:
        for path, content in self._wanted.items():
            if _read(path) not in (self._found[path], content):  # Hosts write their settings too.
                raise BusError(f"{path} has just been changed; run this again")
        try:
            for path, content in self._wanted.items():
                if content is None:
                    path.resolve().unlink(missing_ok=True)
                elif content != self._found[path]:
                    _replace(path, content)
            for folder in self._unwanted_folders:
                folder.unlink() if folder.is_symlink() else shutil.rmtree(folder)
        except OSError as error:
            raise BusError(
                f"cannot change {error.filename} ({error.strerror}); fix that and run this again"
            ) from None

    def summary(self) -> str:
        heading = "Would change:" if self.dry_run else "Changed:"
        lines = [heading, *(f"  {change}" for change in self.changes)]
        return "\n".join([*(lines if self.changes else ["Nothing to change."]), *self.remarks])

    def as_json(self) -> dict[str, Any]:
        return {"dry_run": self.dry_run, "changes": self.changes, "remarks": self.remarks}


def _read(path: Path) -> str | None:
    """With its own line endings and byte order mark."""
    try:
        return path.read_bytes().decode()
    except FileNotFoundError:
        return None
    except (OSError, UnicodeDecodeError) as error:
        raise BusError(f"cannot read {path} ({error}); make it readable UTF-8 text") from None


def _replace(path: Path, content: str) -> None:
    """Whole or not at all. A link into a dotfiles repository stays a link, and a mode stays."""
    target = path.resolve()
    target.parent.mkdir(0o700, parents=True, exist_ok=True)
    mode = 0o700 if content.startswith("#!") else 0o600
    with tempfile.NamedTemporaryFile(dir=target.parent, prefix=".bus-", delete=False) as draft:
        try:
            draft.write(content.encode())
            draft.flush()
            os.fsync(draft.fileno())
            os.chmod(draft.name, stat.S_IMODE(target.stat().st_mode) if target.exists() else mode)
            os.replace(draft.name, target)
        except OSError:
            os.unlink(draft.name)
            raise
