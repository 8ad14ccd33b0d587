"""Finds what OpenCode would run as it opens a folder, which it does without asking.

To switch the folder's settings off would drop its deny rules too. So an agent is refused a child
in a folder that has code which its own project lacks.
"""

from collections.abc import Iterator
from pathlib import Path

from bus.config_files.json_toml import with_comments
from bus.errors import RefusedError
from bus.system import git

_SETTINGS = ("opencode.json", "opencode.jsonc", "tui.json", "tui.jsonc")
_CODE_FOLDERS = ("plugin", "plugins", "tool", "tools")
# Any other setting may name a program, as `plugin`, `mcp`, `lsp`, `formatter` and `provider` do.
_INERT = {
    *("$schema", "permission", "tools", "agent", "mode", "default_agent", "model", "small_model"),
    *("instructions", "command", "compaction", "watcher", "snapshot", "theme", "keybinds"),
}


def require_none_new(own_folder: str | None, folder: str) -> None:
    """Refuses a folder with code that OpenCode would not also run in the agent's own."""
    own = dict(_code(own_folder)) if own_folder else {}
    for identity, path in _code(folder):
        if identity not in own:
            raise RefusedError(
                f"OpenCode would run what {path} holds or names, unasked, and that is not part of "
                "your project; choose another --host, or ask your user to run the command"
            )


def _code(folder: str) -> Iterator[tuple[tuple[str | None, Path], Path]]:
    """Yields each source of code, after a key that is equal in all worktrees of a repository."""
    here = Path(folder).resolve()
    root = Path(git.ask(folder, "rev-parse", "--show-toplevel") or "/").resolve()
    if not here.is_relative_to(root):  # The repository's settings put its files elsewhere.
        root = Path("/")
    repository = git.common_folder(folder) if root != Path("/") else None
    for step in (here, *here.parents):
        if step.is_relative_to(root):
            yield from (((repository, path.relative_to(root)), path) for path in _code_in(step))


def _code_in(folder: Path) -> Iterator[Path]:
    settings = [folder / name for name in _SETTINGS]
    if folder != Path.home().resolve():  # There it is the user's own, and loads in any folder.
        hidden = folder / ".opencode"
        settings += [hidden / name for name in _SETTINGS]
        yield from (hidden / name for name in _CODE_FOLDERS if any(hidden.glob(f"{name}/*.[jt]s")))
    yield from filter(_may_name_a_program, settings)


def _may_name_a_program(path: Path) -> bool:
    """A file that is not JSON counts, since OpenCode fills in `{file:...}` before it parses one."""
    if settings := with_comments(path):
        return not settings.keys() <= _INERT
    try:
        return b"".join(path.read_bytes().split()) not in (b"", b"{}")
    except OSError:
        return False
