"""Changes to the user's files, worked out in full before the first is made."""

from __future__ import annotations

import os
import shutil
import stat
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from bus.errors import BusError


def read_text(path: str | Path) -> str | None:
    """With its own line endings. None if there is no such file."""
    try:
        return Path(path).read_bytes().decode("utf-8-sig")
    except FileNotFoundError:
        return None
    except (OSError, UnicodeDecodeError) as error:
        raise BusError(f"cannot read {path} ({error}); make it readable UTF-8 text") from None


class Plan:
    def __init__(self, *, dry_run: bool) -> None:
        self.dry_run = dry_run
        self.changes: list[str] = []
        self.remarks: list[str] = []
        self._steps: list[Callable[[], object]] = []

    def _add(self, path: str | Path, what: str | None, step: Callable[[], object]) -> None:
        self._steps.append(step)
        if what:
            self.changes.append(f"{path}: {what}")

    def write(self, path: str | Path, content: str, what: str | None) -> None:
        """Does nothing if the file says that already. With no `what`, it goes unmentioned."""
        if read_text(path) != content:
            self._add(path, what, lambda: _replace(Path(path), content))

    def write_folder(self, folder: Path, files: dict[str, str], what: str) -> None:
        """For a folder of bus's own. Files that start with `#!` are made executable."""
        stale = {name: text for name, text in files.items() if read_text(folder / name) != text}
        for name, content in stale.items():
            self.write(folder / name, content, None)
        self.changes += [f"{folder}: {what}"] if stale else []

    def remove(self, path: str | Path, what: str | None) -> None:
        if os.path.isdir(path) and not os.path.islink(path):
            self._add(path, what, lambda: shutil.rmtree(path))
        elif os.path.lexists(path):
            self._add(path, what, lambda: os.unlink(path))

    def apply(self) -> Self:
        try:
            for step in self._steps:
                step()
        except OSError as error:
            raise BusError(
                f"cannot change {error.filename} ({error.strerror}); fix that and run this again"
            ) from None
        return self

    def summary(self) -> str:
        heading = "Would change:" if self.dry_run else "Changed:"
        lines = [heading, *(f"  {change}" for change in self.changes)]
        return "\n".join([*(lines if self.changes else ["Nothing to change."]), *self.remarks])

    def as_json(self) -> dict[str, Any]:
        return {"dry_run": self.dry_run, "changes": self.changes, "remarks": self.remarks}


def _replace(path: Path, content: str) -> None:
    """Whole or not at all. A link into a dotfiles repository stays a link, and a mode stays."""
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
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
