"""Turns a project's `[sandbox]` into the words that confine one command. docs/trust.md has why."""

import glob
import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from bus import settings, text
from bus.errors import RefusedError
from bus.store.database import locate
from bus.system import git, sandbox
from bus.workers.confinement import known

TURN_OFF = "`enabled = false` under [sandbox] in bus.toml, or --no-sandbox"
_DENIED = re.compile(
    r"permission|not permitted|EACCES|EPERM|sandbox|read-only file|os error 13", re.I
)


@dataclass(frozen=True)
class Rules:
    """What a project allows beyond the defaults."""

    checkout: str
    """The user's."""
    database: str
    write: list[str] = field(default_factory=list)
    read: list[str] = field(default_factory=list)
    env: list[str] = field(default_factory=list)

    def prefix(
        self, env: Mapping[str, str], own: Sequence[str], *, for_setup: bool = False
    ) -> list[str]:
        """Returns the words to put before a command that has `env`, and may write in `own`."""
        dropped = self._dropped(env, for_setup=for_setup)
        unsetting = [word for name in dropped for word in ("-u", name)]
        return ["/usr/bin/env", *unsetting, *sandbox.prefix(self._policy(env, own, for_setup))]

    def explain(self, output: str, env: Mapping[str, str]) -> str | None:
        """Returns what to add to the output of a failed command, if the sandbox may be why."""
        missed = [name for name in self._dropped(env, for_setup=False) if name in output]
        if not (missed or _DENIED.search(output)):
            return None
        words = "(It ran in bus's sandbox"
        if missed:
            words += f', which drops {missed[0]} unless [sandbox] has `env = ["{missed[0]}"]`'
        elif re.search(rf"{re.escape(self.checkout)}/\S*\.py\b", output):
            words += (
                f", which hides {self.checkout}. If an editable install leads there, it would "
                "test the wrong code: have `setup` install the project in the worktree"
            )
        return f"{words}. Only the user can allow more, or turn that off with {TURN_OFF}.)"

    def _dropped(self, env: Mapping[str, str], *, for_setup: bool) -> list[str]:
        secret = (name for name in env if known.is_secret(name, for_setup=for_setup))
        return [name for name in secret if not self._passes(name)]

    def _passes(self, variable: str) -> bool:
        return any(fnmatchcase(variable, pattern) for pattern in self.env)

    def _paths(self, patterns: list[str], env: Mapping[str, str]) -> list[str]:
        """A relative one is in the user's checkout."""
        top = self.checkout.replace("$", "$$")
        whole = (p if p.startswith(("~", "$")) else os.path.join(top, p) for p in patterns)
        return known.expand(whole, env)

    def _policy(
        self, env: Mapping[str, str], own: Sequence[str], for_setup: bool
    ) -> sandbox.Policy:
        of_bus = [settings.folder(), settings.private_folder(), os.path.dirname(locate("~/.bus/_"))]
        of_bus += glob.glob(f"{glob.escape(self.database)}*")
        hidden = [*map(os.path.realpath, [self.checkout, *of_bus]), *known.logins(env)]
        hidden += [] if for_setup else known.registry_logins(env)
        own, shown = [*map(os.path.realpath, own)], _open_parts(self.checkout)
        # Landlock could not take back a part of a folder that it has opened.
        guarded = [Path(path) for path in (*hidden, *shown, *known.expand(["~"], env), *own[:1])]
        scratch = [f for f in known.scratch(env) if not any(p.is_relative_to(f) for p in guarded)]
        sockets = known.sockets({k: v for k, v in env.items() if not self._passes(k)})
        allowed = self._paths(self.write, env)
        return sandbox.Policy(
            writable=[*own, *scratch, *known.devices(), *allowed],
            hidden=hidden,
            shown=[*shown, *self._paths(self.read, env)],
            sockets=[path for path in sockets if path not in allowed],
        )


@cache
def _open_parts(checkout: str) -> list[str]:
    """Returns what may be read of the user's checkout: git's files, and its ignored folders.

    Python would run `__pycache__` in place of the hidden source, so that stays hidden.
    """
    ignored = git.ask(checkout, "ls-files", "-z", "-oi", "--exclude-standard", "--directory")
    folders = [p for p in git.paths(ignored) if p.endswith("/") and "__pycache__" not in p]
    origins = git.paths(git.ask(checkout, "config", "-z", "--list", "--show-origin", "--name-only"))
    included = {origin[5:] for origin in origins[::2] if origin.startswith("file:")}
    parts = [*folders, *sorted(included), git.common_folder(checkout) or ".git"]
    return [os.path.realpath(os.path.join(checkout, part)) for part in parts]


def require_support(rules: Rules, env: Mapping[str, str]) -> str | None:
    """Refuses if this system cannot confine a command. Returns a remark if it can only in part."""
    trial = [*rules.prefix(env, []), "/bin/sh", "-c", ":"]
    done = subprocess.run(trial, env=env, cwd="/", capture_output=True, check=False)
    if done.returncode:
        said = text.line(os.fsdecode(done.stderr)[-300:], 300)
        raise RefusedError(
            f"this system cannot confine checks and setup ({said}); to run children's code with "
            f"your own rights, use {TURN_OFF}"
        )
    if sandbox.can_block_sockets():
        return None
    return (
        "before Linux 7.1 the sandbox cannot block sockets, so a check could reach ssh-agent, or "
        "tmux, which runs any command"
    )
