"""Links that lead out of the repository: to what no clone has, or to the user's own files."""

from bus.system import git
from bus.workers.landing.gates.base import Change, Finding
from bus.workers.worktrees import changes

_MOST_HOPS = 40  # As the system allows.


def find(change: Change) -> list[Finding]:
    if not (changed := [entry for entry in change.all if entry.mode == changes.LINK]):
        return []
    listing = git.run(change.root, "ls-tree", "-rz", "--full-tree", change.commit)
    rows = (row.partition("\t") for row in git.paths(listing) if row.startswith(changes.LINK))
    links = {path: head.split()[2] for head, _, path in rows}
    return [
        Finding.about(entry, f"it is a link to {change.read(entry.id)}, outside the repository")
        for entry in changed
        if _leaves(change, links, entry.path)
    ]


def _leaves(change: Change, links: dict[str, str], path: str) -> bool:
    """Follows the path step by step, since it may leave by way of other links."""
    here: list[str] = []
    steps, hops = path.split("/"), 0
    while steps and hops < _MOST_HOPS:
        step = steps.pop(0)
        if step.casefold() == ".git" or (step == ".." and not here):
            return True
        if step == "..":
            here.pop()
        elif blob := links.get("/".join([*here, step])):
            if (target := change.read(blob)).startswith("/"):
                return True
            steps, hops = target.split("/") + steps, hops + 1
        elif step not in ("", "."):
            here.append(step)
    return False
