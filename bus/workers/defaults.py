"""Fills in a pool's options from `[work]` in its project's `bus.toml`, and from its plan."""

from dataclasses import replace
from typing import Any

from bus import hosts, text
from bus.agents.model import Agent
from bus.errors import RefusedError, UsageError
from bus.store.database import Store
from bus.system import projects
from bus.workers import private, project
from bus.workers.landing import branches
from bus.workers.options import Options
from bus.workers.worktrees import repository

_CEILINGS = ("max", "max_cost", "max_tokens", "timeout")
_FREE = ("headless", "worktree")


def fill(
    store: Store, session: Agent | None, given: Options, most: int | None, plan: str | None
) -> tuple[Options, int | None]:
    """Returns the options, and how many children may work at once. `plan` is a plan's name."""
    root = project.root_of(given.cwd, must_be_git=bool(plan))
    is_a_child = session and private.folder_of(store.path, session.agent_id).exists()
    is_a_stranger = session and projects.of(session.cwd) != projects.of(root)
    file = project.read(root, project.SETTINGS)
    settings = project.settings_in(file)
    table = {} if is_a_child or is_a_stranger else dict(settings.work)
    if file and table:
        file.require_approved()
    if session and hosts.get(session.host).permissions.permission_of(session) == "plan":
        table = {key: value for key, value in table.items() if key == "check"}
    flags = {key: value for key, value in vars(given).items() if value} | {"max": most}
    flags = {key: value for key, value in flags.items() if value is not None}
    if session:
        _require_no_wider(flags, table)
    if flags.keys() & {"host", "acp"} and flags.get("host") != table.get("host", hosts.DEFAULT):
        # Those are for another program.
        table = {key: each for key, each in table.items() if key not in ("host", "acp", "args")}
    chosen = {key: value for key, value in table.items() if key not in flags}
    most, granted = chosen.pop("max", most), chosen.pop("args", [])
    options = replace(given, **chosen, granted=granted, is_approved=bool(table))
    return _for_a_plan(options, root, plan, settings) if plan else options, most


def _require_no_wider(flags: dict[str, Any], table: dict[str, Any]) -> None:
    usual: dict[str, Any] = {"mode": None}
    usual |= {"host": hosts.DEFAULT, "acp": None} if table.keys() & {"mode", "args"} else {}
    for key, own in flags.items():
        if key in _FREE or key not in (approved := usual | table):
            continue
        limit = approved[key]
        if key == "timeout":
            own, limit = text.milliseconds(own, key), text.milliseconds(limit, key)
        if own > limit if key in _CEILINGS else own != limit:
            flag = key.replace("_", "-")
            raise RefusedError(f"--{flag} goes beyond [work] in bus.toml; leave it out")


def _for_a_plan(options: Options, root: str, name: str, settings: project.Settings) -> Options:
    if options.check is None and len(settings.checks) == 1:
        [options.check] = settings.checks
    elif options.check is None and settings.checks:
        raise UsageError(
            f"bus.toml has several checks ({', '.join(settings.checks)}); choose one with --check, "
            "or with `check` under [work]"
        )
    elif options.check is None:
        raise UsageError(
            f'a plan needs a check; give --check, or write the lines `[checks]` and `test = "make '
            f'test"` in {root}/bus.toml, and run `bus trust`'
        )
    if options.into is None:
        if repository.tip(root, name) and not branches.is_made_by_bus(root, name):
            raise RefusedError(
                f"the plan's work would land on {name}, which is a branch of yours; name it, or "
                "another, with --into"
            )
        options.into = name
    return options
