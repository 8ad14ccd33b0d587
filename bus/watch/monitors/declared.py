"""One monitor as it lies on disk: its file, and all else that approving it covers."""

import hashlib
import os
import stat
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from bus import text
from bus.errors import UsageError
from bus.store.database import locate
from bus.watch import roots
from bus.watch.monitors import scripts

if TYPE_CHECKING:
    from bus.watch.monitors.schema import FrontMatter

LARGEST = 64 * 1024
_MOST_ASSETS = 200
_ASSET_ROOM = 8 << 20  # Bytes, for all that lies beside one monitor.


class _Facts(NamedTuple):
    inode: int
    size: int
    changed_at: int


_Stamp = _Facts | None


@dataclass(frozen=True)
class Declared:
    """It has either `front` or a `problem`."""

    id: str
    path: Path
    root: str
    """The project's folder or the user's home, where relative paths start."""
    is_users: bool = False
    stamps: tuple[tuple[Path, _Stamp], ...] = ()
    """Each file and folder that it depends on, as it was before it was read."""
    digest: str = ""
    """Of its file and its assets."""
    content: bytes = b""
    assets: tuple[str, ...] = ()
    """The rest of an `<id>/` folder, and the project's scripts that its command starts."""
    front: "FrontMatter | None" = None
    instructions: str = ""
    problem: str | None = None

    @property
    def place(self) -> str:
        return printable(f"{self.root}/{roots.FOLDER}/{self.id}")

    @property
    def shown_path(self) -> str:
        return printable(str(self.path))

    @property
    def is_current(self) -> bool:
        stamps = dict(self.stamps)
        if any(_stamp(path) != stamp for path, stamp in stamps.items()):
            return False
        # What was a folder or mere data has no stamp, and may have become a script.
        return not (self.front and _scripts(self.front, self.root, stamps))


def printable(path: str) -> str:
    """A file's name need not be UTF-8, but the database's text must be."""
    return path if path.isascii() else os.fsencode(path).decode(errors="backslashreplace")


def is_folder_form(path: Path) -> bool:
    return path.name.lower() == "monitor.md"


def id_of(path: Path) -> str:
    return text.line(printable(path.parent.name if is_folder_form(path) else path.stem), 255)


def database_files(database: str) -> set[tuple[int, int]]:
    """By device and inode. Closing one, under any name, would drop this process's locks on it."""
    found = set()
    for suffix in ("", "-wal", "-shm"):
        with suppress(OSError):
            facts = os.stat(database + suffix)
            found.add((facts.st_dev, facts.st_ino))
    return found


def _stamp(path: Path) -> _Stamp:
    try:
        facts = path.stat()
    except (OSError, ValueError):
        return None
    return _Facts(facts.st_ino, facts.st_size, facts.st_ctime_ns)


def _read(path: Path, most: int) -> bytes:
    facts = path.stat()
    # A pipe or a device would never end.
    if not stat.S_ISREG(facts.st_mode) or (facts.st_dev, facts.st_ino) in database_files(locate()):
        raise UsageError(f"{text.line(path.name)} is not a plain file; remove it")
    with path.open("rb") as file:
        return file.read(most + 1)


def _beside(path: Path, stamps: dict[Path, _Stamp]) -> dict[str, Path]:
    """The other files in an `<id>/` folder. A folder's own stamp tells when it gains one."""
    found = {}
    stamps[path.parent] = _stamp(path.parent)
    for above, folders, names in os.walk(path.parent, followlinks=True):
        folders.sort()
        for name in sorted({*names, *folders} - {".DS_Store"}):  # Finder writes that by itself.
            stamps.setdefault(each := Path(above, name), _stamp(each))
            if len(stamps) > _MOST_ASSETS + 1:
                raise UsageError(
                    f"its folder has {_MOST_ASSETS} files or more; move some elsewhere"
                )
            if each != path and name in names:
                found[str(each.relative_to(path.parent))] = each
    return found


def _scripts(front: "FrontMatter", root: str, stamps: dict[Path, _Stamp]) -> dict[str, Path]:
    if front.watch.type != "command-poll":
        return {}
    found = {}
    for path in scripts.named_by(front.watch.command, front.watch.folder(root)):
        if path.is_relative_to(root) and path not in stamps:
            stamps[path] = _stamp(path)
            if stamps[path]:
                found[f"./{path.relative_to(root)}"] = path
    return found


def load(path: Path, root: str) -> Declared:
    from bus.watch.monitors import parsing  # Slow to import, and many projects have no monitors.

    stamps = {path: _stamp(path)}
    found = Declared(id=id_of(path), path=path, root=root, is_users=root == roots.home())
    try:
        if len(content := _read(path, LARGEST)) > LARGEST:
            raise UsageError("is over the limit of 64 KiB; move long notes to a file that it names")
        front, instructions = parsing.parse(content)
        assets = _beside(path, stamps) if is_folder_form(path) else {}
        assets |= _scripts(front, root, stamps)
        digest, room = hashlib.sha256(hashlib.sha256(content).digest()), _ASSET_ROOM
        for name, asset in assets.items():
            if (room := room - len(held := _read(asset, room))) < 0:
                raise UsageError("the files beside it are over 8 MiB; move some elsewhere")
            digest.update(os.fsencode(name) + b"\0" + hashlib.sha256(held).digest())
        found = replace(found, digest=digest.hexdigest(), content=content, assets=tuple(assets))
        found = replace(found, front=front, instructions=instructions)
    except UsageError as error:
        found = replace(found, problem=str(error))
    except OSError as error:
        found = replace(found, problem=f"cannot be read ({error.strerror}); check its permissions")
    return replace(found, stamps=tuple(stamps.items()))
