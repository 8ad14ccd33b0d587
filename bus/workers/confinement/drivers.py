"""Confines git's filters and merge drivers, which may be scripts that a child has edited."""

import os
import re
import shlex
from contextlib import suppress
from dataclasses import asdict, replace

from bus.store.database import locate
from bus.system import environment, git
from bus.workers import private
from bus.workers.confinement.rules import Rules

# These two run nothing from the worktree, and need the git folder and the user's logins.
_TRUSTED = re.compile(
    r"""["']?(/[^"';|&$`]*/)?git[- ](lfs|crypt)["']? [\w -]+(%f|"%f")?|cat|true"""
)
# git runs a driver as `sh -c COMMAND COMMAND`, so $0 is the command, with file names filled in.
# This start runs it again in the sandbox, with an argument that tells it to go on there.
_AGAIN = '[ "$1" ] || eval "exec $BUS_CONFINED"; shift; '


def configured(folder: str, *where: str) -> dict[str, str]:
    """Returns the command of each driver that is to be confined, by its key in git's settings."""
    keys = r"^(filter\..+\.(clean|smudge|process)|merge\..+\.driver)$"
    entries = git.paths(git.ask(folder, *where, "config", "-z", "--get-regexp", keys))
    found = dict(entry.partition("\n")[::2] for entry in entries)
    return {key: each for key, each in found.items() if each and not _TRUSTED.fullmatch(each)}


def remember(checkout: str, rules: Rules | None) -> None:
    """Keeps a project's rules for every later git command, such as those of `bus gc`."""
    private.save(private.of_project(checkout) / "sandbox", {"rules": rules and asdict(rules)})


def _remembered(folder: str, *where: str) -> Rules | None:
    common = git.run(folder, *where, "rev-parse", "--git-common-dir")
    common = os.path.realpath(os.path.join(folder, common))
    outermost = re.sub(r"/worktrees/[^/]+/modules/.*", "", common)
    with suppress(KeyError, TypeError):
        saved = private.load(private.of_project(outermost) / "sandbox")["rules"]
        return saved and Rules(**saved)
    return Rules(checkout=folder, database=locate())


def variables(folder: str, *where: str) -> dict[str, str]:
    """Returns the variables under which git confines the drivers that it runs in that folder.

    `where` are the options that name the repository, if the folder does not.
    """
    if not ((found := configured(folder, *where)) and (rules := _remembered(folder, *where))):
        return {}
    changed = {key: _AGAIN + command for key, command in found.items()}
    for name in {key.rpartition(".")[0] for key in found if key.startswith("filter.")}:
        # Or git would store the plain content of a file whose filter the sandbox had stopped.
        changed[f"{name}.required"] = "true"
        for way in ("clean", "smudge"):
            if not git.ask(folder, *where, "config", "--get", f"{name}.{way}"):
                changed[f"{name}.{way}"] = "cat"
    env = environment.for_program()
    # A driver may be named by its path in the user's checkout, which no child edits.
    rules = replace(rules, read=[*rules.read, "."])
    prefix = rules.prefix(env, [folder])
    entries = " ".join("=".join(map(_quoted, pair)) for pair in changed.items())
    return {
        "GIT_CONFIG_PARAMETERS": entries,
        "BUS_CONFINED": f'{shlex.join(prefix)} /bin/sh -c "$0" sh confined',
    }


def _quoted(word: str) -> str:
    """Quotes as git does in that variable."""
    return "'" + word.replace("'", "'\\''") + "'"
