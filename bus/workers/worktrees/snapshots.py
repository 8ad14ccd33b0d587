"""Records the files of the user's own checkout, for a child that works there with a check."""

import os
import shutil
import tempfile
from contextlib import suppress

from bus.system import git
from bus.workers.worktrees.checkout import Checkout

_LARGEST_NEW = 1_000_000
_MOST_NEW = 5000


def tree_of(root: str) -> str | None:
    """Returns a tree of its tracked files and its small new ones. Its index stays as it is."""
    with suppress(git.GitError, OSError), tempfile.TemporaryDirectory() as folder:
        own = git.run(root, "rev-parse", "--absolute-git-dir")
        place = Checkout(root, own, shutil.copy2(f"{own}/index", folder))
        place.git("add", "--update")
        new = place.paths("ls-files", "--others", "--exclude-standard")[:_MOST_NEW]
        files = [path for path in new if not path.endswith("/")]
        small = [path for path in files if os.lstat(f"{root}/{path}").st_size <= _LARGEST_NEW]
        place.update_index(small, "--add")
        return place.git("write-tree")
    return None
