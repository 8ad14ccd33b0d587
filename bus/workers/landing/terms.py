"""How a job's work is checked, and where it lands."""

from dataclasses import asdict, dataclass, field, fields
from typing import Self

from bus.workers import private

# These differ between two commands that are typed in one shell, and no check depends on them.
_PASSING = ("PWD", "OLDPWD", "SHLVL", "_")


@dataclass(kw_only=True)
class LandingTerms:
    folder: str
    """Where the caller said that the work is to be done."""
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
    signing: dict[str, str] = field(default_factory=dict)
    """git's settings for signing, if the user signs commits, as they were before any child ran."""

    @property
    def is_checked(self) -> bool:
        """Whether the job is done only once its work has passed a check, or landed."""
        return bool(self.check or self.into)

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

    def line(self, env: dict[str, str]) -> str:
        """Names the line in which such jobs wait. Its lander runs all their checks in `env`."""
        lasting = {name: value for name, value in env.items() if name not in _PASSING}
        return private.digest(asdict(LandingTerms.of(self)), lasting)
