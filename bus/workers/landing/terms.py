"""How a job's work is checked, and where it lands."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Self

from bus.store.database import CLOSED
from bus.workers import private
from bus.workers.commands import Runner
from bus.workers.confinement.rules import Rules

# These differ between two commands that are typed in one shell, and no check depends on them.
_PASSING = ("PWD", "OLDPWD", "SHLVL", "_")


@dataclass(kw_only=True)
class LandingTerms:
    folder: str
    """Where the caller said that the work is to be done."""
    database: str = ""
    root: str | None = None
    """The caller's checkout, if the folder is in one that has a commit."""
    subfolder: str = ""
    """The folder's path in that checkout, as git spells it."""
    has_worktree: bool = False
    into: str | None = None
    source: str | None = None
    """The ref that a new `into` is made from, or else the commit."""
    include: list[str] = field(default_factory=list)
    setup: str | None = None
    setup_inputs: list[str] = field(default_factory=list)
    check: str | None = None
    check_timeout: int = 0
    batch: int = 1
    """How many jobs may share one check."""
    signing: dict[str, str] = field(default_factory=dict)
    """git's settings for signing, if the user signs commits, as they were before any child ran."""
    sandbox: Rules | None = None
    protect: list[str] | None = None
    tests: list[str] | None = None
    """With `protect`: patterns that replace the defaults of the gate of that name."""
    is_reviewed: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.sandbox, dict):  # As JSON has it.
            self.sandbox = Rules(**self.sandbox)

    @property
    def is_checked(self) -> bool:
        """Whether the job is done only once its work has passed a check or review, or landed."""
        return bool(self.check or self.into or self.is_reviewed)

    @property
    def needs_a_lander(self) -> bool:
        return self.is_checked or self.has_worktree

    @property
    def shares_its_check(self) -> bool:
        """Whether its check sees the files of any other child that works meanwhile."""
        return bool(self.check) and not self.has_worktree

    @classmethod
    def of(cls, terms: "LandingTerms") -> Self:
        """Returns these fields of terms that have more."""
        return cls(**{each.name: getattr(terms, each.name) for each in fields(cls)})

    def runner(
        self,
        env: Mapping[str, str],
        look: Callable[[], None] = lambda: None,
        locks: Sequence[int] = (),
    ) -> Runner:
        """Returns what runs the check and `setup`. Neither can act as the person."""
        return Runner({**env, CLOSED: self.database}, self.check_timeout, look, locks, self.sandbox)

    def line(self, env: dict[str, str]) -> str:
        """Names the line in which such jobs wait. Its lander runs all their checks in `env`."""
        lasting = {name: value for name, value in env.items() if name not in _PASSING}
        return private.digest(asdict(LandingTerms.of(self)), lasting)
