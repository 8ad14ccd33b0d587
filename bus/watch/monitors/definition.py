"""Loads one watch monitor: its file, and the other files that its approval covers."""

import hashlib
import os
import stat
from contextlib import suppress
from dataclasses import dataclass, replace
from io import BufferedReader
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from bus import text
from bus.errors import UsageError
from bus.store.database import locate
from bus.watch import roots
from bus.watch.monitors import globs, scripts

if TYPE_CHECKING:
    from bus.watch.monitors.schema import FrontMatter

LARGEST = 64 * 1024
_MOST_ASSETS = 200
_ASSET_ROOM = 8 << 20  # Bytes, for all that lies beside one monitor.


class _Stamp(NamedTuple):
    inode: int
    size: int
    changed_at: int


@dataclass(frozen=True)
class Definition:
    """A watch monitor as read from disk. It has either `front` matter or a `problem`."""

    id: str
    path: Path
    root: str
    """The project's folder or the user's home, where relative paths start."""
    is_users: bool = False
    stamps: tuple[tuple[Path, _Stamp | None], ...] = ()
    """Each file and folder that it depends on, as it was before it was read."""
    digest: str = ""
    """A hash of its file, its assets and its links."""
    content: bytes = b""
    assets: tuple[str, ...] = ()
    """The rest of an `<id>/` folder, and the project's scripts that its command starts."""
    links: tuple[tuple[str, str], ...] = ()
    """Each path of the project that it names and that goes through a link, and where that leads."""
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
    def shown_links(self) -> list[str]:
        return [printable(f"{os.path.relpath(at, self.root)} -> {end}") for at, end in self.links]

    @property
    def is_current(self) -> bool:
        stamps = dict(self.stamps)
        if any(_stamp(path) != stamp for path, stamp in stamps.items()):
            return False
        if not self.front or self.is_users:
            return True
        try:  # What was a folder or mere data has no stamp, and may have become a script.
            has_new_script = _scripts(self.front, self.root, stamps)
        except UsageError:
            return False
        return not has_new_script and _links(self.front, self.root) == self.links


def printable(path: str) -> str:
    """Escapes the bytes of a file name that are not UTF-8, which the database cannot store."""
    return path if path.isascii() else os.fsencode(path).decode(errors="backslashreplace")


def is_folder_form(path: Path) -> bool:
    return path.name.lower() == "monitor.md"


def id_of(path: Path) -> str:
    return text.line(printable(path.parent.name if is_folder_form(path) else path.stem), 255)


def database_files(database: str) -> set[tuple[int, int]]:
    """Returns the device and inode of the database's files. Closing one would drop our locks."""
    found = set()
    for suffix in ("", "-wal", "-shm"):
        with suppress(OSError):
            facts = os.stat(database + suffix)
            found.add((facts.st_dev, facts.st_ino))
    return found


def is_plain_file(facts: os.stat_result, barred: set[tuple[int, int]]) -> bool:
    """Whether it is safe to read: not a pipe or a device, which may never end, and not barred."""
    return stat.S_ISREG(facts.st_mode) and (facts.st_dev, facts.st_ino) not in barred


def _stamp(path: Path) -> _Stamp | None:
    try:
        facts = path.stat()
    except (OSError, ValueError):
        return None
    return _Stamp(facts.st_ino, facts.st_size, facts.st_ctime_ns)


def _open(path: Path) -> BufferedReader:
    if not is_plain_file(path.stat(), database_files(locate())):
        raise UsageError(f"{text.line(path.name)} is not a plain file; remove it")
    return path.open("rb")


def _hash(path: Path) -> bytes:
    """Hashes a file up to its stated size, since some under /proc never end."""
    digest = hashlib.sha256()
    with _open(path) as file:
        for _ in range(0, os.fstat(file.fileno()).st_size, LARGEST):
            digest.update(file.read(LARGEST))
    return digest.digest()


def _beside(path: Path, stamps: dict[Path, _Stamp | None]) -> dict[str, Path]:
    """Returns the other files in an `<id>/` folder. Stamps folders too, to notice new files."""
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


def _scripts(front: "FrontMatter", root: str, stamps: dict[Path, _Stamp | None]) -> dict[str, Path]:
    if front.watch.type != "command-poll":
        return {}
    found, watch, top = {}, front.watch, _top(root)
    for named in scripts.named_by(watch.command, watch.env, watch.folder(root), top):
        path = named if named.is_relative_to(top) else Path(os.path.realpath(named))
        if not path.is_relative_to(top):
            continue
        if os.path.isdir(path):
            stamps[path] = _stamp(path)
            raise UsageError(
                "watch.command: it runs a folder, so no approval can cover it; name the file "
                "that starts the program, as in [python3, pkg/__main__.py]"
            )
        if path not in stamps:
            stamps[path] = _stamp(path)
            if stamps[path]:
                found[f"./{os.path.relpath(path, root)}"] = path
    return found


def _top(root: str) -> str:
    return roots.checkout(root) or root


def _links(front: "FrontMatter", root: str) -> tuple[tuple[str, str], ...]:
    watch = front.watch
    if watch.type == "api-poll" or watch.type == "schedule":
        return ()
    named, top = [watch.folder(root)], _top(root)
    if watch.type == "file-fingerprint":
        named += globs.Globs(watch.globs, named[0]).named
    ends = {path: os.path.realpath(path) for path in named if Path(path).is_relative_to(top)}
    return tuple((path, end) for path, end in ends.items() if path != end)


def load(path: Path, root: str) -> Definition:
    from bus.watch.monitors import parsing  # pydantic and YAML; many projects have no monitors.

    root, stamps = os.path.realpath(root), {path: _stamp(path)}
    found = Definition(id=id_of(path), path=path, root=root, is_users=root == roots.home())
    try:
        with _open(path) as file:
            content = file.read(LARGEST + 1)
        if len(content) > LARGEST:
            raise UsageError("is over the limit of 64 KiB; move long notes to a file that it names")
        front, instructions = parsing.parse(content)
        assets = _beside(path, stamps) if is_folder_form(path) else {}
        if sum(each.stat().st_size for each in assets.values()) > _ASSET_ROOM:
            raise UsageError("the files beside it are over 8 MiB; move some elsewhere")
        if not found.is_users:
            assets |= _scripts(front, root, stamps)
            found = replace(found, links=_links(front, root))
        digest = hashlib.sha256(hashlib.sha256(content).digest())
        for name, asset in assets.items():
            digest.update(os.fsencode(name) + b"\0" + _hash(asset))
        for link in found.links:
            digest.update(os.fsencode("\0".join(["", *link])))
        found = replace(found, digest=digest.hexdigest(), content=content, assets=tuple(assets))
        found = replace(found, front=front, instructions=instructions)
    except UsageError as error:
        found = replace(found, problem=str(error))
    except OSError as error:
        found = replace(found, problem=f"cannot be read ({error.strerror}); check its permissions")
    return replace(found, stamps=tuple(stamps.items()))
