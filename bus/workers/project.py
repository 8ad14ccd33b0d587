"""A project's `bus.toml` and `.worktreeinclude`, which count only once the user approves them."""

import hashlib
import re
import tomllib
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bus import text, trust
from bus.errors import LimitError, RefusedError, UsageError
from bus.store.database import Store
from bus.system import folders, git

SETTINGS, INCLUDE = "bus.toml", ".worktreeinclude"
BATCH, LARGEST_BATCH = 16, 64
_LARGEST = 100_000
_MOST_DOTS = 300  # tomllib needs memory for the square of a dotted key's length.
_WORK: dict[str, tuple[tuple[type, ...], str]] = {
    **dict.fromkeys(("check", "mode", "review", "host", "acp"), ((str,), "text, in quotes")),
    **dict.fromkeys(("into", "base", "timeout"), ((str,), "text, in quotes")),
    **dict.fromkeys(("max", "max_tokens"), ((int,), "a whole number")),
    **dict.fromkeys(("headless", "worktree"), ((bool,), "true or false")),
    "max_cost": ((int, float), "a number, such as 20"),
    "args": ((list,), "a list"),
}


@dataclass(frozen=True)
class File:
    """One of the two files, as it was when it was read."""

    path: Path
    content: str

    @property
    def _digest(self) -> str:
        return hashlib.sha256(self.content.encode()).hexdigest()

    @property
    def is_approved(self) -> bool:
        return trust.is_approved(str(self.path), self._digest)

    def approve(self) -> None:
        trust.approve(str(self.path), self._digest)

    def require_approved(self) -> None:
        if not self.is_approved:
            raise RefusedError(
                f"{self.path} is new or has changed; its user must run `bus trust` in "
                f"{self.path.parent}"
            )


@dataclass(frozen=True)
class Sandbox:
    enabled: bool = True
    write: list[str] = field(default_factory=list)
    read: list[str] = field(default_factory=list)
    env: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Settings:
    setup: str | None = None
    setup_inputs: list[str] = field(default_factory=list)
    """Before a check, `setup` runs only if a file that matches one of these has changed."""
    checks: dict[str, str] = field(default_factory=dict)
    check_timeout: text.Duration = "30m"
    batch: int = BATCH
    """How many jobs may share one check."""
    agents: dict[str, str] = field(default_factory=dict)
    """Commands for --acp, by name."""
    protect: list[str] | None = None
    tests: list[str] | None = None
    sandbox: Sandbox = Sandbox()
    work: dict[str, Any] = field(default_factory=dict)
    """Defaults for the options of `bus work`."""

    @property
    def changes_a_guard(self) -> bool:
        return (self.protect, self.tests, self.sandbox, self.batch) != (
            None,
            None,
            Sandbox(),
            BATCH,
        )


def read(root: str, name: str) -> File | None:
    path = Path(root).resolve() / name
    if not path.is_file():
        return None
    try:
        if path.stat().st_size > _LARGEST:
            raise LimitError(f"{path} is over the limit of {_LARGEST:,} bytes; shorten it")
        if "\0" in (content := path.read_text(encoding="utf-8-sig")):  # As UTF-16 has.
            raise UnicodeError
        return File(path, content)
    except UnicodeError:
        raise UsageError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise UsageError(f"cannot read {path} ({error.strerror}); check its permissions") from None


def settings_in(file: File | None) -> Settings:
    if file is None:
        return Settings()
    try:
        if any(line.partition("=")[0].count(".") > _MOST_DOTS for line in file.content.split("\n")):
            raise ValueError(f"a line has over {_MOST_DOTS} dots before its =")
        return _settings(tomllib.loads(file.content))
    except (ValueError, RecursionError, UsageError) as error:
        unseen = ", and it has a no-break space" if "\xa0" in file.content else ""
        raise UsageError(f"{file.path}: {error}{unseen}; correct it (see docs/work.md)") from None


def _settings(table: dict[str, Any]) -> Settings:
    _require_known(table, Settings.__annotations__, "")
    table["sandbox"] = _sandbox(table.get("sandbox", {}))
    found = Settings(**table)
    _require_work(found.work)
    if not isinstance(found.checks, dict):
        raise ValueError('checks must be a table, as in [checks] test = "make test"')
    if not isinstance(found.agents, dict):
        raise ValueError('agents must be a table, as in [agents] qwen = "qwen --acp"')
    for name in ("checks", "agents"):
        lists = {
            key for key in ("protect", "tests") if isinstance(table.get(name, {}).get(key), list)
        }
        if misplaced := table.get(name, {}).keys() & {
            "setup",
            "setup_inputs",
            "check_timeout",
            "batch",
            *lists,
        }:
            raise ValueError(
                f"{min(misplaced)} is under [{name}], where it has no effect; move it to the top"
            )
    _require_lists(table, setup_inputs="package*.json", protect="ci/**", tests="*_test.py")
    if type(found.batch) is not int or not 1 <= found.batch <= LARGEST_BATCH:
        raise ValueError(f"batch must be a whole number from 1 to {LARGEST_BATCH}")
    if found.setup_inputs and not found.setup:
        raise ValueError("setup_inputs says when to run setup, but there is no setup")
    commands = found.checks | ({} if found.setup is None else {"setup": found.setup})
    for name, command in [*commands.items(), *found.agents.items()]:
        if not isinstance(command, str) or not command.strip() or "\0" in command:
            raise ValueError(f"{name} must be a shell command, in quotes")
    if not text.milliseconds(found.check_timeout, "check_timeout"):
        raise ValueError("a check_timeout of 0 would end every check at once")
    return found


def _sandbox(table: object) -> Sandbox:
    if not isinstance(table, dict) or not isinstance(table.get("enabled", True), bool):
        raise ValueError("sandbox must be a table, as in [sandbox] enabled = false")
    _require_known(table, Sandbox.__annotations__, " under [sandbox]")
    _require_lists(table, write="~/.tool", read="~/.ssh", env="TEST_TOKEN")
    return Sandbox(**table)


def _require_work(table: object) -> None:
    if not isinstance(table, dict):
        raise ValueError("work must be a table, as in [work] max = 3")
    _require_known(table, _WORK, " under [work]")
    _require_lists(table, args="--model")
    for key, value in table.items():
        kinds, words = _WORK[key]
        if type(value) not in kinds or value == "" or "\0" in f"{value}":
            raise ValueError(f"{key} under [work] must be {words}")


def _require_known(table: dict[str, Any], known: Collection[str], where: str) -> None:
    if where and (misplaced := table.keys() & Settings.__annotations__.keys() - {*known}):
        raise ValueError(f"{min(misplaced)} is{where}, where it has no effect; move it to the top")
    if not where and (misplaced := table.keys() & _WORK.keys()):
        raise ValueError(f"{min(misplaced)} belongs under [work]; move it there")
    if unknown := table.keys() - {*known}:
        raise ValueError(f"unknown key {min(unknown)!r}{where} (known: {', '.join(known)})")


def _require_lists(table: dict[str, Any], **examples: str) -> None:
    for key, example in examples.items():
        if not isinstance(entries := table.get(key, []), list) or not all(
            isinstance(entry, str) and entry.strip() and "\0" not in entry for entry in entries
        ):
            raise ValueError(f'{key} must be a list of patterns, such as ["{example}"]')


def root_of(folder: str | None, *, must_be_git: bool = False) -> str:
    here = folders.absolute(folder or ".")
    root = git.ask(here, "rev-parse", "--show-toplevel")
    if must_be_git and not root:
        raise UsageError(f"{here} is not in a git repository; run this in the project")
    return root or here


def approve(store: Store, folder: str | None, agrees: Callable[[str, str], bool]) -> list[str]:
    """Approves each file as it was shown to `agrees`. Returns the paths of those it approved."""
    trust.require_user(store, "trust")
    root = root_of(folder)
    files = [read(root, name) for name in (SETTINGS, INCLUDE)]
    settings_in(files[0])
    chosen = [f for f in files if f and not f.is_approved and agrees(str(f.path), f.content)]
    for file in chosen:
        file.approve()
    return [str(file.path) for file in chosen]


def revoke(folder: str | None) -> list[str]:
    paths = [str(Path(root_of(folder)).resolve() / name) for name in (SETTINGS, INCLUDE)]
    approved = [path for path in paths if trust.file_of(path).exists()]
    for path in approved:
        trust.revoke(path)
    return approved


def patterns_in(file: File) -> list[str]:
    """Returns the patterns, as git would read them from a .gitignore."""
    lines = (re.sub(r"(\\.)|[ \t]+$|([ \t]+)", r"\1\2", line) for line in file.content.split("\n"))
    return [line for line in lines if line[:1] not in ("", "#")]
