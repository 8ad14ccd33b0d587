"""Setting up, checking and tidying."""

from bus.api.whole import Bus
from bus.cli import output
from bus.cli.options import Annotated, Argument, AsJson, Option

# `bus --help` loads this module, so each command imports what only it needs: 70 ms in all.

HostName = Annotated[
    str | None, Argument(metavar="HOST", help="One host; else all that are found.")
]
DryRun = Annotated[bool, Option("--dry-run", help="Say what would change.")]


def install(
    host: HostName = None,
    dry_run: DryRun = False,
    always_wake: Annotated[
        bool | None,
        Option(
            "--always-wake/--no-always-wake",
            help="Arm every session, without /bus.",
            show_default=False,
        ),
    ] = None,
    tmux_wake: Annotated[
        bool | None,
        Option(
            "--tmux-wake/--no-tmux-wake",
            help="Type into a pane where nothing else can wake its agent.",
            show_default=False,
        ),
    ] = None,
    as_json: AsJson = None,
) -> None:
    """Set up your agents' hosts. Safe to repeat.

    Example:
      bus install --always-wake
    """
    from bus import install as installer

    plan = installer.install(host, dry_run=dry_run, always_wake=always_wake, tmux_wake=tmux_wake)
    output.result(as_json, plan.summary(), **plan.as_json())


def uninstall(host: HostName = None, dry_run: DryRun = False, as_json: AsJson = None) -> None:
    """Undo `install`. Your mail stays.

    Example:
      bus uninstall --dry-run
    """
    from bus import install as installer

    plan = installer.uninstall(host, dry_run=dry_run)
    output.result(as_json, plan.summary(), **plan.as_json())


def doctor(as_json: AsJson = None) -> int:
    """Check each link from send to wake, and name the fix.

    Example:
      bus doctor
    """
    from bus.install import doctor as checks
    from bus.link import status

    findings = checks.examine(status.examine)
    is_healthy = all(finding.state != "fail" for finding in findings)
    if as_json:
        output.json(healthy=is_healthy, checks=[vars(finding) for finding in findings])
    else:
        from bus.cli.terminal import findings as view

        view.findings(findings)
    return 0 if is_healthy else 1


def gc(
    keep: Annotated[
        str, Option("--keep", metavar="D", help="Keep finished mail this long.")
    ] = "30d",
    worktrees: Annotated[
        bool, Option("--worktrees", help="Also remove this project's that are clean and merged.")
    ] = False,
    as_json: AsJson = None,
) -> None:
    """Recover what is overdue, and delete old finished mail.

    Example:
      bus gc --keep 7d
    """
    with Bus() as bus:
        removed = bus.remove_worktrees() if worktrees else None
        found = bus.gc(keep=keep)
    words = [", ".join(f"{n:,} {what}" for what, n in found.items())]
    words += [f"removed {folder}" for folder in removed or ()]
    output.result(as_json, "\n".join(words), worktrees=removed, **found)


def init(as_json: AsJson = None) -> None:
    """Make the database now, and print its path.

    Example:
      BUS_DB=/tmp/trial/bus.db bus init
    """
    with Bus() as bus:
        output.result(as_json, bus.path, path=bus.path)


def backup(
    file: Annotated[str, Argument(metavar="FILE", help="A new file, or an earlier backup.")],
    as_json: AsJson = None,
) -> None:
    """Copy the database to a file. Safe while sessions run.

    Example:
      bus backup ~/mail.db
    """
    with Bus() as bus:
        path = bus.backup(file)
    output.result(as_json, f"Copied the database to {path}.", path=path)


def restore(
    file: Annotated[str, Argument(metavar="FILE", help="From `bus backup`.")],
    as_json: AsJson = None,
) -> None:
    """Replace the database with a backup, and keep the old one beside it.

    Example:
      bus restore ~/mail.db
    """
    from bus import backups

    done = backups.restore(file)
    words = f"Restored the mail up to #{done.last_id}."
    words += f" The database that it replaced is now {done.kept}." if done.kept else ""
    output.result(as_json, words, **done.as_json())
