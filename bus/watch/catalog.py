"""Finds the monitors that a folder declares, and loads each on its own."""

import hashlib
import os
from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from bus import text
from bus.drain import watching
from bus.errors import UsageError
from bus.watch import parsing, schema

MOST = 100
_MOST_ASSETS = 200
_ASSET_ROOM = 8 << 20  # Bytes, for all that lies beside one monitor.
_MOST_FOLDERS = 1000  # The monitors folder of a cloned repository can be a link to /.


@dataclass(frozen=True)
class Declared:
    """One monitor's file. It has either `front` or a `problem`."""

    id: str
    path: Path
    root: str
    """The project's folder or the user's home, where relative paths start."""
    stamp: object = None
    """The sizes and times of its files when they were read."""
    digest: str = ""
    """Of its file and, for `<id>/MONITOR.md`, all else in that folder."""
    content: bytes = b""
    assets: tuple[str, ...] = ()
    front: schema.FrontMatter | None = None
    instructions: str = ""
    problem: str | None = None

    @property
    def place(self) -> str:
        return printable(f"{self.root}/{watching.FOLDER}/{self.id}")

    @property
    def is_users(self) -> bool:
        return self.root == os.path.realpath(os.path.expanduser("~"))

    @property
    def is_current(self) -> bool:
        return _stamp(self.path) == self.stamp


def printable(path: str) -> str:
    """A file's name need not be UTF-8, but the database's text must be."""
    return path if path.isascii() else os.fsencode(path).decode(errors="backslashreplace")


def is_folder_form(path: Path) -> bool:
    return path.name.lower() == "monitor.md"


def paths_in(folder: Path) -> list[Path]:
    """Each `<id>.md`, and each `<id>/MONITOR.md` at any depth."""
    found = []
    for above, folders, names in islice(os.walk(folder, followlinks=True), _MOST_FOLDERS):
        is_top = above == str(folder)
        here = [Path(above, name) for name in sorted(names) if name[0] != "."]
        if is_top:
            here = [path for path in here if path.suffix.lower() == ".md"]
            found += [path for path in here if watching.may_be_monitor(path.name)]
        elif own := list(filter(is_folder_form, here)):
            found += own
            folders.clear()
        # A link is followed to a monitor's own folder, but no further, so there is no loop.
        is_linked = not is_top and os.path.islink(above)
        folders[:] = [] if is_linked else sorted(name for name in folders if name[0] != ".")
    return found


def _files(path: Path) -> list[Path]:
    """The monitor's file, then what lies beside it. Stops once there are too many."""
    found = [path]
    for above, folders, names in (
        os.walk(path.parent, followlinks=True) if is_folder_form(path) else ()
    ):
        folders.sort()
        found += [each for name in sorted(names + folders) if (each := Path(above, name)) != path]
        if len(found) > _MOST_ASSETS:
            break
    return found


def _stamp(path: Path) -> object:
    try:
        return [(f, (s := f.stat()).st_ino, s.st_size, s.st_ctime_ns) for f in _files(path)]
    except OSError:
        return None


def _read(path: Path, most: int) -> bytes:
    if not path.is_file():  # A pipe or a device would never end.
        raise UsageError(f"{text.line(path.name)} is not a plain file; remove it")
    with path.open("rb") as file:
        return file.read(most + 1)


def load(path: Path, root: str) -> Declared:
    name = printable(path.parent.name if is_folder_form(path) else path.stem)
    found = Declared(id=text.line(name, 255), path=path, root=root, stamp=_stamp(path))
    try:
        content = _read(path, parsing.LARGEST)
        front, instructions = parsing.parse(content)
        digest, beside = hashlib.sha256(hashlib.sha256(content).digest()), _files(path)[1:]
        if len(beside) >= _MOST_ASSETS:
            raise UsageError(f"its folder has {_MOST_ASSETS} files or more; move some elsewhere")
        assets = {str(each.relative_to(path.parent)): each for each in beside if not each.is_dir()}
        room = _ASSET_ROOM
        for name, asset in assets.items():
            if (room := room - len(held := _read(asset, room))) < 0:
                raise UsageError("the files beside it are over 8 MiB; move some elsewhere")
            digest.update(os.fsencode(name) + b"\0" + hashlib.sha256(held).digest())
    except UsageError as error:
        return replace(found, problem=str(error))
    except OSError as error:
        return replace(found, problem=f"cannot be read ({error.strerror}); check its permissions")
    return replace(
        found,
        digest=digest.hexdigest(),
        content=content,
        assets=tuple(assets),
        front=front,
        instructions=instructions,
    )


class Catalog:
    """One monitors folder. A file is read again only once it has changed."""

    def __init__(self, root: str, folder: Path | None = None) -> None:
        self._root, self._folder = root, folder or Path(root, watching.FOLDER)
        self._loaded: dict[Path, Declared] = {}

    def monitors(self) -> list[Declared]:
        paths = paths_in(self._folder)
        self._loaded = {path: self._fresh(path) for path in paths[:MOST]}
        ids = Counter(each.id.casefold() for each in self._loaded.values())
        clash = "another monitor here has the same id; rename one of them"
        found = [
            replace(each, front=None, problem=clash) if ids[each.id.casefold()] > 1 else each
            for each in self._loaded.values()
        ]
        for path in paths[MOST : MOST + 1]:
            excess = f"this and later files are over the limit of {MOST} monitors; remove some"
            found.append(Declared(id="...", path=path, root=self._root, problem=excess))
        return found

    def _fresh(self, path: Path) -> Declared:
        known = self._loaded.get(path)
        return known if known and known.is_current else load(path, self._root)


def around(folder: str) -> list[Declared]:
    """The monitors of the project that holds this folder, then the user's."""
    roots = filter(None, [watching.project_root(folder), watching.user_root()])
    return [monitor for root in roots for monitor in Catalog(root).monitors()]
