"""Reads, replaces and removes the user's files, each whole or not at all."""

import os
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bus.errors import BusError

_DRAFT = ".bus-draft-"


def read(path: Path) -> str | None:
    """Returns the text with its line endings and byte order mark, or None if there is no file."""
    try:
        return path.read_bytes().decode()
    except FileNotFoundError:
        return None
    except (OSError, UnicodeDecodeError) as error:
        raise BusError(f"cannot read {path} ({error})", fix="make it readable UTF-8 text") from None


def is_read_only(path: Path) -> bool:
    """Whether the file's mode or its folder's forbids writing. A rename would ignore the first."""
    folder = next(step for step in path.resolve().parents if step.exists())
    is_guarded = path.exists() and not path.stat().st_mode & stat.S_IWUSR
    return is_guarded or not os.access(folder, os.W_OK)


@contextmanager
def _changing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BusError(
            f"cannot change {path} ({error.strerror})", fix="fix that and run this again"
        ) from None


def replace(path: Path, content: str | None) -> None:
    """Writes the file, or removes it if `content` is None. Keeps a symbolic link and the mode."""
    target = path.resolve()
    with _changing(target):
        if content is None:
            path.unlink(missing_ok=True)
            return
        target.parent.mkdir(0o700, parents=True, exist_ok=True)
        mode = 0o700 if content.startswith("#!") else 0o600
        with tempfile.NamedTemporaryFile(dir=target.parent, prefix=_DRAFT, delete=False) as draft:
            try:
                draft.write(content.encode())
                draft.flush()
                os.fsync(draft.fileno())
                os.chmod(
                    draft.name, stat.S_IMODE(target.stat().st_mode) if target.exists() else mode
                )
                os.replace(draft.name, target)
            finally:
                Path(draft.name).unlink(missing_ok=True)


def remove_drafts(folder: Path) -> None:
    """Removes the temporary files that a killed run left in the folder."""
    with _changing(folder):
        for draft in folder.glob(_DRAFT + "*"):
            draft.unlink(missing_ok=True)


def remove(paths: Iterable[Path]) -> None:
    """Removes files. For a symbolic link, removes only the link."""
    for path in paths:
        with _changing(path):
            path.unlink(missing_ok=True)


def remove_if_empty(folders: Iterable[str]) -> None:
    for folder in sorted(folders, reverse=True):  # The innermost first.
        with suppress(OSError):
            os.rmdir(folder)
