"""The options that `delegate` and `work` share, and the terms for a child that they come to.

Every refusal that the options can cause comes from here, before anything is stored. Nothing here
is read from the database, which sandboxed commands can write.
"""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict

from bus import hosts, settings, text, trust
from bus.agents.model import Agent
from bus.errors import RefusedError, UsageError
from bus.store.database import Store
from bus.system import environment, folders, git, projects
from bus.workers import project, spending
from bus.workers.confinement import drivers
from bus.workers.confinement.rules import Rules, require_support
from bus.workers.landing import commits
from bus.workers.landing.terms import LandingTerms
from bus.workers.spending import Cap, Limits
from bus.workers.worktrees import checkout, repository

_PRE_COMMIT = 'git reset -q --soft "$BUS_BASE" && git hook run pre-commit'


class ChildOptions(TypedDict, total=False):
    """What `delegate`, `work` and `resume` all take, as flags and as keywords."""

    host: str | None
    acp: str | None
    host_arguments: Sequence[str]
    cwd: str | None
    worktree: bool
    timeout: text.Duration | None
    headless: bool
    base: str | None
    check: str | None
    into: str | None
    max_cost: float | None
    max_tokens: int | None
    sandbox: bool
    review: str | None


@dataclass(kw_only=True)
class Options:
    """`ChildOptions` with their defaults, and the options that only a pool has."""

    host: str | None = None
    acp: str | None = None
    host_arguments: Sequence[str] = ()
    cwd: str | None = None
    worktree: bool = False
    timeout: text.Duration | None = None
    headless: bool = False
    base: str | None = None
    check: str | None = None
    into: str | None = None
    max_cost: float | None = None
    max_tokens: int | None = None
    sandbox: bool = True
    review: str | None = None
    mode: str | None = None
    granted: Sequence[str] = ()
    """The host's arguments under `[work]`."""
    is_approved: bool = False
    """An approved `[work]` says how these children run, whoever starts them."""


@dataclass
class Reviewer:
    host: str
    command: list[str]
    options: list[str]


@dataclass(kw_only=True)
class Terms(LandingTerms):
    """What holds for every child of one `delegate` or `work`."""

    host: str
    host_arguments: list[str]
    is_headless: bool
    timeout: int | None
    command: list[str] = field(default_factory=list)
    """What --acp names."""
    base: str | None = None
    """The commit that work starts from, unless `into` has a tip."""
    base_name: str = "HEAD"
    project: str | None = None
    remind_after: int = settings.Settings.remind_after
    limits: Limits = field(default_factory=Limits)
    remarks: list[str] = field(default_factory=list)
    reviewer: Reviewer | None = None
    granted: list[str] = field(default_factory=list)
    """The host's options that come from the user, by `mode` and `[work]`."""
    chosen: dict[str, Any] = field(default_factory=dict)
    """The options that a child keeps when it is resumed with a job."""


def resolve(
    store: Store, session: Agent | None, options: Options, command: list[str] | None = None
) -> Terms:
    """`session` is the host session around the caller, whose permissions bound the child's.

    `command` is the one that an agent which is being resumed was started with.
    """
    folder = folders.absolute(os.path.expanduser(options.cwd or "."))
    if not os.path.isdir(folder):
        raise UsageError(f"{folder} is not a folder; correct --cwd")
    if "" in (options.base, options.into, options.check and options.check.strip()):
        raise UsageError("--base, --into or --check is empty; give it a value, or leave it out")
    limits = spending.limits_of(store.path, session)
    if options.acp is not None or (options.host == hosts.OF_ANY_COMMAND and not command):
        command = _agent_command(store, session, options, limits.checkout or folder)
    terms = Terms(
        host=hosts.OF_ANY_COMMAND if command else hosts.get(options.host or hosts.DEFAULT).name,
        command=command or [],
        host_arguments=list(options.host_arguments),
        folder=folder,
        database=store.path,
        is_reviewed=bool(options.review),
        is_headless=options.headless or bool(command) or not shutil.which("tmux"),
        timeout=None if options.timeout is None else text.milliseconds(options.timeout, "timeout"),
        has_worktree=bool(options.worktree or options.base or options.into or options.review),
        project=projects.of(project.root_of(folder)),
        remind_after=settings.load().remind_after,
        limits=limits,
        chosen={name: getattr(options, name) for name in ("check", "into", "review", "sandbox")},
    )
    terms.granted = [*_of_mode(store, session, terms, options), *options.granted]
    if terms.timeout == 0:
        raise UsageError("a timeout of 0 would end every try at once; leave it out for none")
    chosen = host_options(session, terms, folder)
    if terms.is_headless or terms.has_worktree:  # Else its supervisor reads the host's own dialog.
        hosts.get(terms.host).launching.require_a_start(
            chosen, folder, is_headless=terms.is_headless
        )
    _add_cap(terms, options)
    if terms.has_worktree or options.check:
        _find_base(terms, options)
        _read_project(store, session, terms, options)
    if options.review is not None:
        terms.reviewer = _reviewer(store, session, terms, options.review)
    return terms


def _agent_command(store: Store, session: Agent | None, options: Options, folder: str) -> list[str]:
    """Returns the words of --acp's command: a person's own, or one in an approved bus.toml."""
    if not options.acp or options.host not in (None, hosts.DEFAULT, hosts.OF_ANY_COMMAND):
        raise UsageError("name the agent with --acp 'COMMAND', or else with --host")
    file = project.read(project.root_of(folder), project.SETTINGS)
    named = project.settings_in(file).agents
    if file and options.acp in named:
        file.require_approved()
    elif session or trust.is_in_a_session(store):
        raise RefusedError(
            f"bus.toml has no agent {text.line(options.acp, 80)!r} (it has: "
            f"{', '.join(named) or 'none'}); an agent may give no command of its own, so ask your "
            "user to add it under [agents] and run `bus trust`"
        )
    try:
        program, *arguments = shlex.split(named.get(options.acp, options.acp))
    except ValueError:
        raise UsageError(f"--acp {options.acp!r} is not a command; check its quotes") from None
    program = os.path.expanduser(program)
    if file and options.acp in named and os.sep in program:  # Not from wherever the caller is.
        program = str(file.path.parent / program)
    if not (found := shutil.which(program)):
        raise UsageError(f"`{program}` is not a program on PATH; install it, or correct --acp")
    return [os.path.abspath(found), *arguments]


def _of_mode(store: Store, session: Agent | None, terms: Terms, options: Options) -> list[str]:
    if options.mode is None:
        return []
    if options.mode != "sandbox":
        raise UsageError(
            f'there is no mode {text.line(options.mode, 40)!r}; use "sandbox", or give the host\'s '
            "own options after --, or as args"
        )
    if not options.is_approved and (session or trust.is_in_a_session(store)):
        raise RefusedError("only your user may give --mode; ask them to put it under [work]")
    return hosts.get(terms.host).permissions.sandbox_options(terms.folder)


def host_options(session: Agent | None, terms: Terms, folder: str) -> list[str]:
    """Returns the host's options for a child in that folder. Refuses wider permissions."""
    host = hosts.get(terms.host)
    if session is None:
        return host.permissions.joined(
            terms.granted, host.permissions.options(None, terms.host_arguments)
        )
    own = hosts.get(session.host)
    if terms.granted and re.fullmatch(r"(--model[= ]\w\S*)?", " ".join(terms.host_arguments)):
        limits = own.permissions.limits_of(session, host, folder)
        return host.permissions.joined(terms.granted, [*limits, *terms.host_arguments])
    options = host.permissions.options(own.permissions.permission_of(session), terms.host_arguments)
    return [*own.permissions.limits_of(session, host, folder), *options]


def _add_cap(terms: Terms, options: Options) -> None:
    cost, tokens, host = options.max_cost, options.max_tokens, hosts.get(terms.host)
    if not all(0 < limit < 1e15 for limit in (cost, tokens) if limit is not None):
        raise UsageError("--max-cost and --max-tokens must be numbers above 0")
    if cost or tokens:
        terms.limits.caps.append(Cap(os.urandom(8).hex(), cost, tokens))
    if not host.launching.reports_dollars and any(cap.cost_usd for cap in terms.limits.caps):
        step = "use --max-tokens" if cost else "you are under one, so choose another host"
        raise RefusedError(f"{host.title} reports no dollars, so a cost cap cannot hold; {step}")


def _find_base(terms: Terms, options: Options) -> None:
    root = git.ask(terms.folder, "rev-parse", "--show-toplevel")
    if not (root and repository.commit(root, "HEAD")):
        if terms.has_worktree:
            raise UsageError(
                f"{terms.folder} is not in a git repository with a commit; leave out --worktree, "
                "--base and --into"
            )
        return
    terms.base_name = options.base or "HEAD"
    terms.root, terms.base = root, repository.commit(root, terms.base_name)
    if terms.base is None:
        raise UsageError(f"--base {options.base!r} names no commit in {root}; correct it")
    # Where file names ignore case, the folder as it was typed may not start with the root.
    terms.subfolder = git.run(terms.folder, "rev-parse", "--show-prefix")
    naming = ("rev-parse", "--verify", "--quiet", "--symbolic-full-name", "--end-of-options")
    ref = git.ask(root, *naming, terms.base_name) or ""
    terms.source = ref if options.into and ref.startswith("refs/") else terms.base
    if terms.has_worktree:
        checkout.stem(root)  # It refuses a bad setting.
        terms.signing = commits.signing_in(root)
        terms.remarks += _remarks_on_the_checkout(root)
    if into := options.into:
        terms.into = into = into.removeprefix("refs/heads/")
        repository.require_free_branch(root, into)
        if into.casefold() in terms.limits.branches:
            raise RefusedError(
                f"your own work lands on {into} after its check; name another branch"
            )
        terms.limits.branches.append(into.casefold())


def _remarks_on_the_checkout(root: str) -> list[str]:
    remarks = {
        "your uncommitted changes are not in the child's worktree": repository.is_dirty(root),
        "bus's commits do not run your pre-commit hook; to run it, start the check with "
        f"`{_PRE_COMMIT} &&`": repository.has_pre_commit_hook(root),
    }
    return [words for words, applies in remarks.items() if applies]


def _read_project(store: Store, session: Agent | None, terms: Terms, options: Options) -> None:
    root, inherited, check = terms.root or terms.folder, terms.limits.checkout, options.check
    if inherited and terms.root and git.common_folder(inherited) == git.common_folder(root):
        root = inherited
    terms.limits.checkout = root
    file = project.read(root, project.SETTINGS)
    chosen = project.settings_in(file)
    is_named = check in chosen.checks
    if file and (is_named or chosen.changes_a_guard or (chosen.setup and terms.has_worktree)):
        file.require_approved()
    elif file and not file.is_approved:
        chosen = project.Settings(checks=chosen.checks)
    is_agent = session is not None or trust.is_in_a_session(store)
    if check and not is_named and not (options.is_approved and check == chosen.work.get("check")):
        _require_a_command(check, list(chosen.checks), is_agent=is_agent)
    terms.check, terms.setup = check and chosen.checks.get(check, check), chosen.setup
    terms.setup_inputs, terms.batch = chosen.setup_inputs, chosen.batch
    terms.check_timeout = text.milliseconds(chosen.check_timeout)
    is_approved = options.is_approved and chosen.sandbox.enabled
    if is_agent and (terms.check or terms.setup) and not is_approved:
        _require_unconfined(session)
    terms.protect, terms.tests = chosen.protect, chosen.tests
    if not options.sandbox and is_agent:
        raise RefusedError("only your user may give --no-sandbox; leave it out")
    _confine(terms, root, chosen.sandbox, commands_too=options.sandbox)
    if include := project.read(root, project.INCLUDE):
        if include.is_approved:
            terms.include = project.patterns_in(include)
        elif terms.has_worktree:
            terms.remarks.append(f"{project.INCLUDE} is left out until `bus trust` approves it")


def _confine(terms: Terms, checkout: str, chosen: project.Sandbox, *, commands_too: bool) -> None:
    """git's drivers serve all of a project's jobs, so no one command's flag frees them."""
    rules = Rules(checkout, terms.database, chosen.write, chosen.read, chosen.env)
    terms.sandbox = rules if chosen.enabled and commands_too else None
    has_drivers = chosen.enabled and terms.root and drivers.configured(terms.root)
    if has_drivers or (terms.sandbox and (terms.check or terms.setup)):
        remark = require_support(rules, environment.for_program())
        terms.remarks += [remark] if remark else []
    if terms.root:
        drivers.remember(terms.root, rules if chosen.enabled else None)


def _reviewer(store: Store, session: Agent | None, terms: Terms, choice: str) -> Reviewer:
    host, _, name = choice.partition(":")
    if (host == hosts.OF_ANY_COMMAND) != bool(name) or host not in hosts.MARKERS:
        choices = ", ".join([*hosts.INSTALLABLE, "acp:NAME"])
        raise UsageError(
            f"--review {text.line(choice, 80)!r} names no reviewer; use one of {choices}"
        )
    options = Options(host=host, acp=name or None, cwd=terms.folder, headless=True)
    own = resolve(store, session, options)
    own.limits = terms.limits
    _add_cap(own, options)
    require_hooks(own.host, own.folder)
    return Reviewer(own.host, own.command, host_options(session, own, own.folder))


def require_hooks(host: str, folder: str) -> None:
    """Refuses a host whose children would never be shown their jobs."""
    from bus import install  # Slow to import, and a child's start would wait for it.

    for finding in install.installer(host).obstacles(folder) if host in hosts.INSTALLABLE else ():
        raise RefusedError(f"children would get no mail: {finding.words}", finding.fix)


def _require_a_command(check: str, names: list[str], *, is_agent: bool) -> None:
    """Refuses an agent's own command, and a word that was meant as the name of a check."""
    is_a_name = check.replace("-", "_").isidentifier() and (
        check == "test" or not shutil.which(check)
    )
    if is_agent or is_a_name:
        problem = (
            f"bus.toml has no check {text.line(check, 80)!r} (it has: {', '.join(names) or 'none'})"
        )
        other = "an agent may give no command of its own" if is_agent else "or give a shell command"
        raise RefusedError(f"{problem}; add it under [checks] and run `bus trust`; {other}")


def _require_unconfined(session: Agent | None) -> None:
    host = hosts.get(session.host) if session else None
    is_free = (
        session
        and host
        and not host.is_sandboxed(session)
        and not host.permissions.denials(session.cwd or ".", of_caller=True)
    )
    if not (is_free or settings.load().delegate_past_rules):
        raise RefusedError(
            "checks and setup run a child's code outside your own sandbox and deny rules; ask your "
            "user to run the command, or to set delegate_past_rules"
        )
