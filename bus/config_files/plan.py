"""Changes to the user's files, worked out in full before the first is made.

Wherever a run is killed, the next `install` or `uninstall` can finish the job.
"""

import json
import os
from pathlib import Path
from typing import Any

from bus import settings
from bus.config_files import atomic, json_toml
from bus.config_files.findings import Finding
from bus.errors import BusError


def _config(folder: Path) -> Path:
    """Returns the host's config folder, given bus's folder in it, such as `skills/bus`."""
    return folder.parent.parent


def _is_same_install(one: Path, other: Path) -> bool:
    return (
        one.parent.name == other.parent.name and _config(one).resolve() == _config(other).resolve()
    )


class Plan:
    def __init__(self, *, dry_run: bool = True) -> None:
        self.dry_run = dry_run
        self.changes: list[str] = []
        self.remarks: list[str] = []
        self.undone: list[Finding] = []
        self._found: dict[Path, str | None] = {}
        self._wanted: dict[Path, str | None] = {}
        self._unwanted_files: list[Path] = []
        self._unwanted_folders: set[Path] = set()
        self._receipt_path = Path(settings.folder(), "installed.json")
        # The receipt's own folders must exist before it can list them, so they always count.
        around_it = [str(folder) for folder in self._receipt_path.parents[:2]]
        self.receipt: dict[str, Any] = {"folders": [], "edited": {}, "made": around_it}
        """For `uninstall`: bus's own folders, what it added to each file, and the paths it made."""
        self.receipt |= self.load(self._receipt_path)

    def read(self, path: Path) -> str | None:
        """Returns the file as the plan will leave it, or None if there will be no file."""
        if path not in self._found:
            self._found[path] = atomic.read(path)
        return self._wanted.get(path, self._found[path])

    def load(self, path: Path) -> dict[str, Any]:
        return json_toml.parse(path, self.read(path) or "").data

    def write(self, path: Path, content: str | None, what: str | None = None) -> None:
        """Plans to write the file or, with no `content`, to remove it. `what` is shown to users."""
        if self.read(path) != content:
            self._wanted[path] = content
            self._note_as_made(path)
            self.changes += [f"{path}: {what}"] if what else []

    def write_folder(self, folder: Path, contents: dict[str, str], what: str) -> None:
        """Plans to fill a folder of bus's own. Files that start with `#!` become executable."""
        self.receipt["folders"] = sorted({*self.receipt["folders"], str(folder)})
        wanted: dict[Path, str | None] = {folder / name: each for name, each in contents.items()}
        for made in self._made_in(folder):  # Perhaps by an earlier release.
            wanted.setdefault(made, None)
        if any(self.read(path) != content for path, content in wanted.items()):
            self.changes.append(f"{folder}: {what}")
        for path, content in wanted.items():
            self.write(path, content)

    def _made_in(self, folder: Path) -> list[Path]:
        """Returns the files that an install made in the folder, also through a link to it."""
        real = folder.resolve()
        made = (path.parent.resolve() / path.name for path in map(Path, self.receipt["made"]))
        inside = (path for path in made if path.is_relative_to(real) and path.is_file())
        return [folder / path.relative_to(real) for path in inside]

    def remove_folder(self, folder: Path, names: list[str], mark: str, what: str) -> None:
        """Plans to remove the named files and any that an install made, but no others.

        `mark` is the file that shows the folder to be bus's own, so it is removed last.
        """
        ours = {*(folder / name for name in names), *self._made_in(folder)}
        self._unwanted_files += [*ours - {folder / mark}, folder / mark]
        self.tidy_folder(folder, [str(path.relative_to(folder)) for path in ours])
        self.changes.append(f"{folder}: {what}")

    def tidy_folder(self, folder: Path, names: list[str]) -> None:
        """Plans to remove the folders that held those files, if they are left empty."""
        self._unwanted_folders |= {folder / step for name in names for step in Path(name).parents}

    def sharers(self, folder: Path) -> list[Path]:
        """Returns the other installed config folders that reach this folder by a link."""
        listed = (each for each in self._folders if each.resolve() == folder.resolve())
        return [_config(each) for each in listed if not _is_same_install(each, folder)]

    def forget_folder(self, folder: Path) -> bool:
        """Takes the folder off the receipt. Returns False if it was not there."""
        listed = self._folders
        self.receipt["folders"] = [str(one) for one in listed if not _is_same_install(one, folder)]
        return self._folders != listed

    @property
    def _folders(self) -> list[Path]:
        return [*map(Path, self.receipt["folders"])]

    @property
    def leaves_a_host(self) -> bool:
        """Whether any host stays installed, even one under another config folder."""
        edited = {path.parent for path in map(Path, self.receipt["edited"]) if path.exists()}
        return any(folder.exists() or _config(folder) in edited for folder in self._folders)

    def _note_as_made(self, path: Path) -> None:
        missing = (str(step) for step in (path, *path.parents) if not os.path.lexists(step))
        self.receipt["made"] = sorted({*self.receipt["made"], *missing})

    def apply_install(self) -> None:
        """Makes the changes. Writes the receipt first, so that each change can be undone."""
        self._require_writable_and_unchanged()
        atomic.replace(self._receipt_path, json.dumps(self.receipt, indent=2))
        self._change_files()

    def apply_uninstall(self) -> None:
        """Makes the changes, and removes the empty folders that an install made."""
        self._require_writable_and_unchanged()
        self._change_files()
        for folder in self._unwanted_folders:
            atomic.remove_drafts(folder)
        atomic.remove(self._unwanted_files)
        atomic.remove_if_empty([*map(str, self._unwanted_folders), *self.receipt["made"]])
        if self.leaves_a_host:
            self.receipt["made"] = [*filter(os.path.lexists, self.receipt["made"])]
            atomic.replace(self._receipt_path, json.dumps(self.receipt, indent=2))
        else:
            atomic.replace(self._receipt_path, None)
            atomic.remove_if_empty(self.receipt["made"])

    def _require_writable_and_unchanged(self) -> None:
        for path in (self._receipt_path, *self._wanted):
            if atomic.is_read_only(path):
                raise BusError(f"{path} is read-only", fix="make it writable. Nothing was changed")
            # Hosts write their settings too, and take no lock.
            if atomic.read(path) not in (self._found[path], self.read(path)):
                raise BusError(f"{path} has just been changed", fix="run this again")

    def _change_files(self) -> None:
        for folder in {path.resolve().parent for path in self._found}:
            atomic.remove_drafts(folder)
        for path, content in self._wanted.items():
            atomic.replace(path, content)

    def summary(self) -> str:
        heading = "Would change:" if self.dry_run else "Changed:"
        lines = [heading, *(f"  {change}" for change in self.changes)]
        return "\n".join([*(lines if self.changes else ["Nothing to change."]), *self.remarks])

    def as_json(self) -> dict[str, Any]:
        return {"dry_run": self.dry_run, "changes": self.changes, "remarks": self.remarks}
