"""Finds the watch monitors in a folder, and loads each separately."""

import os
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from itertools import islice
from pathlib import Path

from bus.watch import roots
from bus.watch.monitors.definition import Definition, id_of, is_folder_form, load

MOST = 100
_MOST_FOLDERS = 1000  # The monitors folder of a cloned repository can be a link to /.


class MonitorsFolder:
    """One monitors folder. A file is read again only once it has changed."""

    def __init__(self, root: str, folder: Path | None = None) -> None:
        self._root, self._folder = root, folder or Path(root, roots.FOLDER)
        self._loaded: dict[Path, Definition] = {}
        self._walked: list[str] = []

    def monitors(self, ids: Collection[str] = ()) -> list[Definition]:
        """Returns the monitors with these ids, or all of them."""
        paths = self._paths()
        named = {path: id_of(path) for path in paths[:MOST]}
        self._loaded = {path: self._fresh(path) for path in named if not ids or named[path] in ids}
        uses = Counter(map(str.casefold, named.values()))
        clash = "another monitor here has the same id; rename one of them"
        found = [
            replace(each, front=None, problem=clash) if uses[each.id.casefold()] > 1 else each
            for each in self._loaded.values()
        ]
        if len(paths) > MOST and not ids:
            excess = f"this and later files are over the limit of {MOST} monitors; remove some"
            found.append(Definition(id="...", path=paths[MOST], root=self._root, problem=excess))
        return found

    def folders(self) -> set[str]:
        """Returns the folders in which a change could alter what `monitors` last returned."""
        files = (path for each in self._loaded.values() for path, _ in each.stamps)
        return {*self._walked, *(os.path.dirname(os.path.realpath(path)) for path in files)}

    def _fresh(self, path: Path) -> Definition:
        known = self._loaded.get(path)
        return known if known and known.is_current else load(path, self._root)

    def _paths(self) -> list[Path]:
        """Returns each `<id>.md`, and each `<id>/MONITOR.md` at any depth."""
        found, self._walked = [], []
        for above, folders, names in islice(os.walk(self._folder, followlinks=True), _MOST_FOLDERS):
            self._walked.append(above)
            is_top = above == str(self._folder)
            here = [Path(above, name) for name in sorted(names) if name.lower().endswith(".md")]
            if is_top:
                found += [path for path in here if roots.may_be_monitor(path.name)]
            elif own := list(filter(is_folder_form, here)):
                found += own
                folders.clear()
            # A link is followed to a monitor's own folder, but no further, so there is no loop.
            is_linked = not is_top and os.path.islink(above)
            folders[:] = [] if is_linked else sorted(name for name in folders if name[0] != ".")
        return found


def around(folder: str | None, ids: Collection[str] = ()) -> list[Definition]:
    """Returns the monitors of the projects above this folder, nearest first, then the user's."""
    found: list[Definition] = []
    for root in roots.of_project(folder) if folder else ():
        nearer = {monitor.id for monitor in found}
        found += [
            monitor for monitor in MonitorsFolder(root).monitors(ids) if monitor.id not in nearer
        ]
    return found + (MonitorsFolder(home).monitors(ids) if (home := roots.of_user()) else [])
