"""Changes to the user's files, worked out in full before the first is made.

Wherever a run is killed, the next `install` or `uninstall` can finish the job.
"""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from bus import settings
from bus.errors import BusError
from bus.install import documents, files
from bus.install.findings import Finding


class Plan:
    def __init__(self, *, dry_run: bool = True) -> None:
        self.dry_run = dry_run
        self.changes: list[str] = []
        self.remarks: list[str] = []
        self.undone: list[Finding] = []
        self._found: dict[Path, str | None] = {}
        self._wanted: dict[Path, str | None] = {}
        self._unwanted_folders: dict[Path, str] = {}
        self._receipt_path = Path(settings.folder(), "installed.json")
        # The receipt's own folders must exist before it can list them, so they always count.
        around_it = [str(folder) for folder in self._receipt_path.parents[:2]]
        self.receipt: dict[str, Any] = {"folders": [], "edited": {}, "made": around_it}
        """For `uninstall`: bus's own folders, what it added to each file, and the paths it made."""
        self.receipt |= self.load(self._receipt_path)

    def read(self, path: Path) -> str | None:
        """As it will be once the plan is carried out. None if there is no such file."""
        if path not in self._found:
            self._found[path] = files.read(path)
        return self._wanted.get(path, self._found[path])

    def load(self, path: Path) -> dict[str, Any]:
        return documents.parse(path, self.read(path) or "").data

    def write(self, path: Path, content: str | None, what: str | None = None) -> None:
        """No `content` removes the file. With no `what`, the change goes unmentioned."""
        if self.read(path) != content:
            self._wanted[path] = content
            self._note_as_made(path)
            self.changes += [f"{path}: {what}"] if what else []

    def write_folder(self, folder: Path, contents: dict[str, str], what: str) -> None:
        """For a folder of bus's own. Files that start with `#!` are made executable."""
        self.receipt["folders"] = sorted({*self.receipt["folders"], str(folder)})
        wanted: dict[Path, str | None] = {folder / name: each for name, each in contents.items()}
        for made in map(Path, self.receipt["made"]):  # Perhaps by an earlier release.
            if made.is_relative_to(folder) and made.is_file():
                wanted.setdefault(made, None)
        if any(self.read(path) != content for path, content in wanted.items()):
            self.changes.append(f"{folder}: {what}")
        for path, content in wanted.items():
            self.write(path, content)

    def remove_folder(self, folder: Path, mark: str, what: str) -> None:
        """`mark` is the file in it that shows it to be bus's own."""
        self._unwanted_folders[folder] = mark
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
        self._insist_on_a_free_hand()
        files.replace(self._receipt_path, json.dumps(self.receipt, indent=2))
        self._change_files()

    def take_away(self) -> None:
        """Carries out an uninstall, down to the folders that install made and nobody has filled."""
        self._insist_on_a_free_hand()
        self._change_files()
        for folder, mark in self._unwanted_folders.items():
            files.remove_folder(folder, last=mark)
        files.remove_if_empty(self.receipt["made"])
        if self.leaves_a_host:
            files.replace(self._receipt_path, json.dumps(self.receipt, indent=2))
        else:
            files.replace(self._receipt_path, None)
            files.remove_if_empty(self.receipt["made"])

    def _insist_on_a_free_hand(self) -> None:
        for path in (self._receipt_path, *self._wanted):
            if files.is_read_only(path):
                raise BusError(f"{path} is read-only; make it writable. Nothing was changed")
            # Hosts write their settings too, and take no lock.
            if files.read(path) not in (self._found[path], self.read(path)):
                raise BusError(f"{path} has just been changed; run this again")

    def _change_files(self) -> None:
        for folder in {path.resolve().parent for path in self._found}:
            files.remove_drafts(folder)
        for path, content in self._wanted.items():
            files.replace(path, content)

    def summary(self) -> str:
        heading = "Would change:" if self.dry_run else "Changed:"
        lines = [heading, *(f"  {change}" for change in self.changes)]
        return "\n".join([*(lines if self.changes else ["Nothing to change."]), *self.remarks])

    def as_json(self) -> dict[str, Any]:
        return {"dry_run": self.dry_run, "changes": self.changes, "remarks": self.remarks}
