"""Leaves each conflict where a child can see it, and can resolve it by editing files alone.

Most get markers. One that cannot, as in a binary file or one that a side deleted, gets a second
file beside it, which must be deleted before the work can land.
"""

import os
import re
from collections import defaultdict
from pathlib import Path

from bus.workers.worktrees import changes
from bus.workers.worktrees.checkout import LANDED, OWN, Checkout

ENDINGS = (f"~{LANDED}", f"~{OWN}")
"""git also gives these to a file that it moves out of a folder's way."""

_OF_THE_TIP, _OF_THE_CHILD = "2", "3"  # git's numbers for the sides.


def lay_out(place: Checkout) -> list[str]:
    """Resolves the index to what the files then hold. Returns the paths to look at."""
    sides: dict[str, dict[str, tuple[str, str]]] = defaultdict(dict)
    for row in place.paths("ls-files", "--unmerged"):
        head, _, path = row.partition("\t")
        mode, blob, side = head.split()
        sides[path][side] = mode, blob
    shown = []
    for path, of_each in sides.items():
        file = Path(place.folder, path)
        is_a_submodule = any(mode == changes.SUBMODULE for mode, _ in of_each.values())
        if file.is_dir() and not (is_a_submodule or file.is_symlink()):
            place.update_index([path], "--force-remove")
            shown += [path + end for end in ENDINGS if os.path.lexists(f"{file}{end}")]
            continue
        shown += [path, *_add_the_other_side(place, path, of_each)]
        place.update_index([path], "--add", "--remove", "--replace")
    # Staged, so that a second file counts even if git would ignore it.
    place.update_index([path for path in shown if path.endswith(ENDINGS)], "--add")
    return sorted(shown)


def _add_the_other_side(place: Checkout, path: str, sides: dict[str, tuple[str, str]]) -> list[str]:
    """Returns the path of the second file, if the conflict needs one."""
    file, landed, own = Path(place.folder, path), sides.get(_OF_THE_TIP), sides.get(_OF_THE_CHILD)
    if path.endswith(ENDINGS) or not (landed or own):
        return []
    are_files = bool(landed and own and landed[0][:3] == own[0][:3] == "100")
    if are_files and _has_markers(place, path):
        return []
    second = Path(f"{file}~{OWN if landed else LANDED}")
    second.unlink(missing_ok=True)
    if are_files:
        assert own
        place.git("checkout-index", "--force", f"--stage={_OF_THE_TIP}", "--", path)
        written = place.git("checkout-index", "--temp", f"--stage={_OF_THE_CHILD}", "--", path)
        Path(place.folder, written.partition("\t")[0]).rename(second)
    elif landed and own:
        second.write_text(f"Your work has this as {own[1]} (mode {own[0]}).\n")
    else:
        second.write_text("On this side, the file has been deleted or renamed.\n")
    return [str(second.relative_to(place.folder))]


def _has_markers(place: Checkout, path: str) -> bool:
    """Under a filter, such as Git LFS's, they would be in a pointer and not in the file's text."""
    has_a_filter = place.paths("check-attr", "filter", "--", path)[-1] not in (
        "unspecified",
        "unset",
    )
    text = Path(place.folder, path).read_bytes()
    return not has_a_filter and bool(re.search(b"(?m)^<{7,} " + LANDED.encode(), text))
